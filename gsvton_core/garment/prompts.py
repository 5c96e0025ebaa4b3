"""The zero-shot prompts of each attribute that is recognised in a product photo.

`scripts/build_prompt_embeddings.py` encodes them, so that users need no text model. Run that
script after any change to this file.
"""

from collections.abc import Mapping
from pathlib import Path

EMBEDDINGS_PATH = Path(__file__).with_name("prompt_embeddings.npz")
NOT_A_GARMENT = "none"

type Phrases = Mapping[str, tuple[str, ...]]  # by attribute value

_TYPE_PHRASES: Phrases = {
    "t-shirt": ("a t-shirt", "a long sleeve t-shirt", "a sports jersey", "a graphic tee"),
    "shirt": ("a button-up shirt", "a short sleeve button-up shirt", "a flannel shirt"),
    "polo": ("a polo shirt", "a long sleeve polo shirt"),
    "blouse": ("a blouse", "a women's top", "an off-the-shoulder top", "a wrap top"),
    "sweater": ("a sweater", "a sweatshirt", "a cardigan", "a knitted jumper"),
    "hoodie": ("a hoodie", "a zip-up hoodie"),
    "tank": (
        "a tank top",
        "a camisole",
        "a sports bra",
        "a strapless tube top",
        "a halter top",
        "a one-shoulder top",
    ),
    "bodysuit": ("a bodysuit", "a leotard", "a one-piece swimsuit"),
    "jacket": ("a jacket", "a blazer", "a puffer jacket", "a gilet", "a leather jacket"),
    "coat": ("a coat", "a parka", "a trench coat"),
    "dress": ("a dress", "a mini dress", "a maxi dress", "a sleeveless dress", "a shirt dress"),
    "jumpsuit": ("a jumpsuit", "a playsuit", "dungarees"),
    "trousers": ("trousers", "jeans", "leggings", "sweatpants", "pants"),
    "shorts": ("shorts", "denim shorts", "swim trunks", "bermuda shorts"),
    "skirt": ("a skirt", "a mini skirt", "a pencil skirt", "a long skirt", "a pleated skirt"),
    NOT_A_GARMENT: (
        "shoes",
        "sandals",
        "boots",
        "a hat",
        "a baseball cap",
        "a beanie",
        "a handbag",
        "a backpack",
        "socks",
        "gloves",
        "a scarf",
        "a belt",
        "sunglasses",
        "a wristwatch",
        "jewellery",
        "a hand",
        "a face",
        "an animal",
        "food",
        "a vehicle",
        "furniture",
        "a room",
        "a landscape",
        "a floor",
        "a size chart",
        "a close-up of fabric",
    ),
}
# Each phrase of these attributes is completed with each noun, and the embeddings are averaged.
_TOP_NOUNS = "top", "t-shirt", "blouse", "shirt", "dress", "sweater", "jacket"
_ALL_NOUNS = *_TOP_NOUNS, "pair of trousers", "skirt"
_TOP_PHRASES: Mapping[str, Phrases] = {
    "sleeve": {
        "none": ("a sleeveless {}", "a {} with thin straps", "a strapless {}"),
        "short": ("a short sleeve {}", "a {} with cap sleeves", "a {} with short puff sleeves"),
        "three-quarter": ("a 3/4 sleeve {}", "a {} with three-quarter length sleeves"),
        "long": ("a long sleeve {}", "a {} with long sleeves"),
    },
    "neckline": {
        "crew": ("a crew neck {}", "a round neck {}"),
        "scoop": ("a scoop neck {}", "a {} with a wide, low, round neckline"),
        "v": ("a v-neck {}", "a wrap {} with a deep v neckline"),
        "square": ("a square neck {}", "a {} with a sweetheart neckline"),
        "high": ("a turtleneck {}", "a high neck {}", "a {} with a stand-up collar"),
        "collar": ("a collared {}", "a {} with a shirt collar", "a {} with a polo collar"),
        "hood": ("a hooded {}", "a {} with a hood"),
        "off-shoulder": ("an off-the-shoulder {}", "a strapless {}", "a one-shoulder {}"),
    },
    "front": {
        "closed": ("a pullover {}", "a {}"),
        "fastened": ("a buttoned-up {}", "a {} with a button placket", "a zipped-up {}"),
        "open": ("an open front {}", "an unbuttoned {}, hanging open"),
    },
    "sleeve_shape": {
        "plain": (
            "a short sleeve {}",
            "a 3/4 sleeve {}",
            "a long sleeve {}",
            "a sleeveless {}",
            "a {} with fitted sleeves",
        ),
        "cap": ("a {} with cap sleeves",),
        "puff": (
            "a {} with puff sleeves",
            "a {} with short puff sleeves",
            "a {} with balloon sleeves",
            "a {} with bishop sleeves",
        ),
        "bell": ("a {} with bell sleeves", "a {} with flared sleeves", "a {} with flutter sleeves"),
    },
    "waist": {
        "plain": (
            "a {}",
            "a straight {}",
            "a fitted {}",
            "an a-line {}",
            "a {} with a gathered neckline",
            "a {} with ruffle trim",
            "a {} with puff sleeves",
        ),
        "gathered": (
            "a peplum {}",
            "a {} with a gathered waist",
            "a {} with a pleated skirt",
            "a tiered {}",
        ),
        "tied": ("a wrap {}", "a {} with a tie waist", "a belted {}"),
    },
    "fit": {
        "tight": ("a slim fit {}", "a fitted {}", "a skin-tight {}", "a bodycon {}"),
        "loose": ("an oversized {}", "a loose, relaxed fit {}", "a boxy {}", "a flowing {}"),
    },
}
_SKIRT_NOUNS = "dress", "skirt"
_LENGTH_PHRASES: Phrases = {
    "mini": ("a mini {}", "a short {}"),
    "knee": ("a knee-length {}",),
    "midi": ("a midi {}", "a calf-length {}"),
    "maxi": ("a maxi {}", "a floor-length {}"),
}
_GENERAL_PHRASES: Mapping[str, Phrases] = {
    "fabric": {
        "jersey": ("a cotton jersey {}", "a stretch jersey {}"),
        "knit": ("a knitted wool {}", "a rib-knit {}"),
        "woven cotton": ("a woven cotton {}", "a linen {}", "a twill {}", "a poplin {}"),
        "denim": ("a denim {}",),
        "silk": ("a silk {}", "a satin {}", "a chiffon {}"),
        "leather": ("a leather {}",),
        "padded": ("a padded {}", "a quilted puffer {}"),
    },
    "presentation": {
        "flat": ("a {} laid flat", "a {} lying on a bed", "a {} lying on the floor"),
        "hanger": ("a {} on a hanger", "a {} hanging on a door"),
        "ghost mannequin": ("a ghost mannequin product shot of a {}", "a {} on a white background"),
        "worn": ("a man wearing a {}", "a woman wearing a {}", "a model wearing a {}"),
        "drawing": ("a flat vector icon of a {}", "a solid colour geometric shape"),
    },
    "pattern": {
        "plain": ("a plain {}", "a solid colour {}", "a colour-block {}", "a velvet {}"),
        "graphic": ("a {} with a logo", "a {} with a slogan", "a {} with a graphic on the front"),
        "striped": ("a {} with horizontal stripes",),
        "all-over": (
            "a floral {}",
            "a {} with an all-over print",
            "a plaid {}",
            "a paisley {}",
            "a polka dot {}",
            "a tie-dye {}",
            "a {} with vertical stripes",
            "a {} with an all-over landscape print",
            "an animal print {}",
        ),
    },
    "count": {
        "one": ("a {}",),
        "several": ("two different {}s side by side", "a {} among several other garments"),
    },
    "side": {"front": ("the front of a {}",), "back": ("the back of a {}, seen from behind",)},
}


def build_prompts() -> dict[str, list[tuple[str, tuple[str, ...]]]]:
    """Return the rows of each attribute: a value, and the sentences averaged into its embedding."""
    groups = [
        ({"type": _TYPE_PHRASES}, ("",)),
        (_TOP_PHRASES, _TOP_NOUNS),
        ({"length": _LENGTH_PHRASES}, _SKIRT_NOUNS),
        (_GENERAL_PHRASES, _ALL_NOUNS),
    ]
    return {
        attribute: [
            (value, tuple(f"this is a photo of {phrase.format(noun)}." for noun in nouns))
            for value, phrases in phrases_by_value.items()
            for phrase in phrases
        ]
        for attributes, nouns in groups
        for attribute, phrases_by_value in attributes.items()
    }
