"""The English words that the recolouring editor reads: colours, and those that join or end their phrases."""

from raygan.data.tokenizers import split_words

# In sRGB, as a photo shows them in daylight. They are duller than a screen's colours of the same names.
_NAMES = {
    "#b3231f": "red reddish scarlet crimson ruby vermilion vermillion carmine garnet",
    "#701c26": "maroon burgundy claret oxblood bordeaux",
    "#a04a1e": "rust rusty rufous copper auburn chestnut sienna russet terracotta",
    "#de751a": "orange orangish tangerine",
    "#cf9f28": "gold golden amber mustard ochre ocher topaz",
    "#e2c21e": "yellow yellowish lemon flaxen",
    "#8cb832": "lime chartreuse",
    "#74762f": "olive",
    "#478a32": "green greenish emerald jade viridian",
    "#1f8489": "teal",
    "#38a9b8": "turquoise aqua cyan aquamarine seafoam",
    "#335fb4": "blue bluish blueish azure cobalt cerulean sapphire lapis",
    "#1f2d5e": "navy indigo",
    "#6d3ca4": "purple purplish violet purply purpley puce",
    "#a58fcc": "lavender lilac mauve",
    "#b52f85": "magenta fuchsia",
    "#e286a4": "pink pinkish rosy",
    "#e5a07e": "peach salmon",
    "#775033": "brown brownish umber sepia hazel",
    "#b5976c": "tan beige buff fawn tawny khaki taupe",
    "#dbceac": "cream ivory ecru alabaster",
    "#dfdeda": "white whitish",
    "#87888c": "grey gray greyish grayish silver ashen ashy pewter",
    "#1b1b1e": "black blackish ebony sable sooty inky",
}
COLOURS = {name: tuple(bytes.fromhex(code[1:])) for code, names in _NAMES.items() for name in names.split()}

CONJUNCTIONS = frozenset(split_words("and or"))
# A colour before one of these does not describe a noun after it.
CLAUSE_WORDS = frozenset(split_words("with has have having is are be that which while but except this there"))
SKIPPED_WORDS = frozenset(
    split_words(
        "a an the its it s his her their on in of to into for from at over some also very all "
        "mostly mainly primarily predominantly nearly almost completely entirely "
        "dark light bright pale deep vibrant vivid brilliant solid "
        "color colour colors colours colored coloured coloring shades tones covering covered "
        "make turn paint change give recolor recolour please"
    )
)
