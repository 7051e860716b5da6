"""What the real model is asked: six prompts for each of five schemas. A model wrote them."""


def _object(properties, *optional):
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}

TASKS = {
    "optional property": (
        _object({"name": _TEXT, "age": _INTEGER, "city": _TEXT}, "city"),
        "Extract the person: {}",
        [
            "Maria is 34 and lives in Lisbon.",
            "Tom turned 8 yesterday.",
            "At 71, Akira still cycles around Kyoto.",
            "Our new intern, Priya, is 22.",
            "Olga, 45, moved to Toronto last year.",
            "Sam is a 19-year-old student.",
        ],
    ),
    "map": (
        _object({"quantities": {"type": "object", "additionalProperties": _INTEGER}}),
        "Give the quantity of each item in this order: {}",
        [
            "3 apples and 2 pears.",
            "12 eggs.",
            "1 lamp, 4 chairs and 1 table.",
            "20 screws and 5 bolts.",
            "2 coffees and 1 tea.",
            "7 pencils, 3 pens and 2 rulers.",
        ],
    ),
    "union": (
        _object(
            {
                "shape": {
                    "oneOf": [
                        _object({"kind": {"const": "circle"}, "radius": _INTEGER}),
                        _object({"kind": {"const": "rectangle"}, "width": _INTEGER, "height": _INTEGER}),
                    ]
                }
            }
        ),
        "Describe this shape: {}",
        [
            "a circle of radius 5.",
            "a rectangle, 4 wide and 9 high.",
            "a round pond with a radius of 12.",
            "a door that is 90 wide and 200 high.",
            "a coin whose radius is 1.",
            "a 3 by 3 square.",
        ],
    ),
    "integer bound": (
        _object({"product": _TEXT, "stars": {"type": "integer", "minimum": 1, "maximum": 5}}),
        "Rate this review in stars: {}",
        [
            "The kettle is perfect, 10 out of 10.",
            "The headphones broke after 2 days.",
            "A decent backpack for 40 dollars.",
            "I have loved this camera for 7 years.",
            "The toaster burns everything. Zero stars.",
            "The blanket is warm, but a little thin.",
        ],
    ),
    # llama.cpp bounds only integers, so under its profile this one is left to the check afterwards.
    "number bound": (
        _object({"event": _TEXT, "probability": {"type": "number", "minimum": 0, "maximum": 1}}),
        "Give the probability of this event: {}",
        [
            "Rain tomorrow, with a 70% chance.",
            "A fair coin lands heads.",
            "The sun rises tomorrow.",
            "A train delay, which happens 15% of the time.",
            "A die shows a 6.",
            "The home team wins, as in 9 of 10 games.",
        ],
    ),
}
