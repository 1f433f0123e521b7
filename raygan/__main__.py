from raygan.cli import main

main()
