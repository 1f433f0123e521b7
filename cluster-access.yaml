# A CloudFormation stack with the security group and the roles that cluster.yaml names. See docs/clusters.md.
Parameters:
  Bucket: {Type: String, Description: The name of a bucket that you have.}
  Address:
    Type: String
    Description: Who may open ssh, such as 203.0.113.7/32.
    AllowedPattern: '[0-9.]+/(1[6-9]|2[0-9]|3[0-2])'

Resources:
  Nodes:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The nodes of raygan
      SecurityGroupIngress: [{IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: Address}}]
  NodesReachEachOther:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {Fn::GetAtt: [Nodes, GroupId]}
      SourceSecurityGroupId: {Fn::GetAtt: [Nodes, GroupId]}
      IpProtocol: "-1"

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]
  UseTheBucket:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: use-the-bucket
      Roles: [{Ref: HeadRole}, {Ref: WorkerRole}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetBucketLocation, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: [{Fn::Sub: "arn:aws:s3:::${Bucket}"}, {Fn::Sub: "arn:aws:s3:::${Bucket}/*"}]
  StartAndEndWorkers:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: start-and-end-workers
      Roles: [{Ref: HeadRole}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: [ec2:Describe*, ec2:RunInstances], Resource: "*"}
          - {Effect: Allow, Action: [ssm:GetParameters], Resource: "arn:aws:ssm:*::parameter/aws/service/*"}
          - Effect: Allow
            Action: [ec2:CreateTags]
            Resource: "*"
            Condition: {StringEquals: {ec2:CreateAction: RunInstances}}
          - Effect: Allow
            Action: [ec2:CreateTags, ec2:TerminateInstances]
            Resource: "*"
            Condition: {StringEquals: {ec2:ResourceTag/ray-cluster-name: raygan}}
          - {Effect: Allow, Action: [iam:PassRole], Resource: {Fn::GetAtt: [WorkerRole, Arn]}}
          - Effect: Allow
            Action: [iam:CreateServiceLinkedRole]
            Resource: "*"
            Condition: {StringEquals: {iam:AWSServiceName: spot.amazonaws.com}}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: raygan-worker, Roles: [{Ref: WorkerRole}]}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: raygan-head, Roles: [{Ref: HeadRole}]}

Outputs:
  SecurityGroup:
    Value: {Fn::GetAtt: [Nodes, GroupId]}
