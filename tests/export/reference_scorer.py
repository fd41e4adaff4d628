"""A scorer for saved models, written from docs/format.md alone with the standard library.

Records are dicts or lists of Python values. Invalid input raises ValueError.
"""

import base64
import hashlib
import json
import math
import re
import struct
import unicodedata
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import groupby

EPOCH = datetime(1970, 1, 1)
NUMBER_TYPES = (int, float, Decimal)
UNMATCHABLE = object()
SHORT_WORDS = re.compile(
    "an|as|at|by|da|de|di|do|du|el|in|is|la|le|no|of|on|or|st|to|up", re.I | re.A
)
MISSING_WORDS = re.split(
    r"[|\n]",
    r"""
nan|na|n/a|#n/a|<na>|null|none|unknown|unk|missing|undefined|unspecified|refused|declined|tbd
not available|not applicable|not known|not recorded|not reported|not given|not stated|no data
no answer|don't know|n.a.|n.a|n.d.|nat|\n|(blank)|(missing)|(null)|?|??|???|.|..|...
#div/0!|#value!|#ref!|#num!|#null!|#name?""",
)
SUPERSCRIPTS = dict.fromkeys([0xB9, 0xB2, 0xB3, *range(0x2070, 0x208A)], "^")
REPLACEMENTS = {
    **dict.fromkeys([0x2212, 0x2013, 0x2014], "-"),
    **{0x2019: "'", 0x66B: ".", 0x66C: ","},
    **{zero + digit: str(digit) for zero in (0x660, 0x6F0, 0x966) for digit in range(10)},
    **dict.fromkeys([0x200B, 0x200E, 0x200F, 0xFEFF]),
}
LITERAL = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.I | re.A)
CURRENCY = (
    r"(?:[A-Z]{0,2}[$¢£¤¥฿%‰\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK"
    r"|PLN|CZK|HUF|BRL|MXN|ZAR|KRW|HKD|SGD|Kr\.?|kr\.?|Fr\.?|Rs\.?|zł|Kč|Ft|円|元)"
)
DAY_FORMATS = re.split(
    r"[|\n]",
    """%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d %b %Y|%d %B %Y|%d-%b-%Y|%d-%B-%Y|%d/%b/%Y|%d/%B/%Y
%d %b, %Y|%d %B, %Y|%b %d, %Y|%B %d, %Y|%b %d %Y|%B %d %Y|%Y-%b-%d|%d-%b-%y|%d %b %y
%a, %d %b %Y|%A, %B %d, %Y|%A, %d %B %Y|%Y-%m|%Y/%m|%m/%Y|%b %Y|%B %Y|%b-%Y""",
)
MONTH_NAMES = (
    "january|february|march|april|may|june|july|august|september|october|november|december"
)
MONTH_ABBREVIATIONS = [name[:3] for name in MONTH_NAMES.split("|")]
DIRECTIVES = {
    "%Y": r"\s*\+?(?P<year>[1-9]\d{3})",
    "%y": r"\s*(?P<year>\d\d?+)",
    "%m": r"\s*(?P<month>\d\d?+)",
    "%d": r"\s*(?P<day>\d\d?+)",
    "%b": f"(?P<month>{'|'.join(MONTH_ABBREVIATIONS)})",
    "%B": f"(?P<month>{MONTH_NAMES})",
    "%a": "(mon|tue|wed|thu|fri|sat|sun)",
    "%A": "(mon|tues|wednes|thurs|fri|satur|sun)day",
    " ": r"\s*",
    ".": r"\.",
}
TIME_PATTERN = (
    r"((?P<prefix>(?-i:T)|,?)\s*(?P<hour>\d\d?):\s*(?P<minute>\d\d?)"
    r"(:\s*(?P<second>\d\d?)(?P<fraction>\.\d{1,9})?)?"
    r"(\s*(?P<meridiem>[ap]m)"
    r"|(?P<zone>(?-i:Z| ?(UTC|GMT|[+-]([01]\d|2[0-5])(([0-5]\d){1,2}|(:[0-5]\d){1,2})?))))?)?"
)


def serialize_for_checksum(value):
    def pack_header(letter, word):
        return letter + struct.pack("<Q", word)

    if value is None:
        return pack_header(b"n", 0)
    if isinstance(value, bool):
        return pack_header(b"b", value)
    if isinstance(value, int | float):
        return b"d" + struct.pack("<d", value + 0.0)
    if isinstance(value, str):
        return pack_header(b"s", len(value.encode())) + value.encode()
    if isinstance(value, list):
        return pack_header(b"a", len(value)) + b"".join(map(serialize_for_checksum, value))
    members = (item for key in sorted(value, key=str.encode) for item in (key, value[key]))
    return pack_header(b"o", len(value)) + b"".join(map(serialize_for_checksum, members))


def compute_checksum(document):
    members = {key: value for key, value in document.items() if key != "checksum"}
    return hashlib.blake2b(serialize_for_checksum(members), digest_size=16).hexdigest()


def load_model(path):
    with open(path, encoding="ascii") as file:
        document = json.load(file)
    if document["format_version"] != 3:
        raise ValueError(f"format_version must be 3, got {document['format_version']}")
    if document.get("checksum") != compute_checksum(document):
        raise ValueError(f"checksum does not match the contents of {path}")
    return document


# Values. A time or a duration is normalized to the tuple (type name, seconds).


def decode_value(value):
    """Return the normalized form of a stored value. A redacted category remains a dict."""
    if not isinstance(value, dict) or "hash" in value:
        return value
    if "object" in value:
        return decode_value(value["equals"]) if "equals" in value else UNMATCHABLE
    if "decimal" in value:
        return normalize_value(Decimal(f"{value['decimal']}e{-value['scale']}"))
    ((key, content),) = value.items()
    if key in ("datetime", "instant", "duration"):
        return ("date" if key == "datetime" else key, int(content) / 10**9)
    if key == "date":
        return ("date", content * 86400.0)
    return {"integer": int, "float": float, "bytes": base64.b64decode}[key](content)


def normalize_value(value):
    if isinstance(value, float | Decimal) and math.isnan(value):
        return None
    if isinstance(value, Decimal) and len(value.as_tuple().digits) <= 15:
        return float(value)
    if isinstance(value, timedelta):
        return ("duration", value.total_seconds())
    if isinstance(value, datetime):
        if value.tzinfo:
            return ("instant", value.timestamp())
        return ("date", (value - EPOCH).total_seconds())
    if isinstance(value, date):
        return ("date", (value - EPOCH.date()).total_seconds())
    return value


def decode_text(value):
    return value.decode() if isinstance(value, bytes) else value


def compute_spelling_key(text):
    def is_letter(character):
        return unicodedata.category(character).startswith(("L", "Nl", "No"))

    text = unicodedata.normalize("NFKC", text.strip())
    runs = [(is_word, "".join(run)) for is_word, run in groupby(text, is_letter)]
    if not any(is_word and len(run) >= 3 for is_word, run in runs):
        return "no" if text.lower() in ("no", "no.") else text
    return "".join(
        run.casefold() if is_word and (len(run) >= 3 or SHORT_WORDS.fullmatch(run)) else run
        for is_word, run in runs
    ).removesuffix(".")


def compute_hash(value, merges_spellings):
    if isinstance(value, str) and merges_spellings:
        value = compute_spelling_key(value)
    elif isinstance(value, NUMBER_TYPES):
        value = int(value) if math.isfinite(value) and value == int(value) else float(value)
    return hashlib.blake2b(ascii(value).encode(), digest_size=6).hexdigest()


# Parsing text


def clean_text(text):
    text = unicodedata.normalize("NFKC", text.strip().translate(SUPERSCRIPTS))
    return re.sub(" +", " ", text.translate(REPLACEMENTS)).strip()


def parse_amount(text, separator):
    point, group = re.escape(separator), "[,' ]" if separator == "." else "[.' ]"
    digits = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})(?:{point}\d*)?|{point}\d+"
    match = re.fullmatch(
        rf"'?(\()? ?([-+])? ?{CURRENCY}? ?([-+(])?({digits})"
        rf"([eE][-+]?\d+)? ?{CURRENCY}?(-)? ?(\))?",
        text,
        re.A,
    )
    if not match:
        return None
    signs = "".join(match[index] or "" for index in (1, 2, 3, 6))
    if len(signs) > 1 or (signs == "(") != bool(match[7]):
        return None
    magnitude = float(re.sub(group, "", match[4]).replace(",", ".") + (match[5] or ""))
    return -magnitude if signs in ("(", "-") else magnitude


def split_unit(text):
    match = re.fullmatch(r"(.*\d) ?([ck]?m[23])", text) or re.fullmatch(r"(.*\d) ?(\D{1,12})", text)
    if not match:
        return text, None
    unit = match[2].lower()
    return match[1], unit[:-1] if len(unit) > 2 and unit[-1] == "s" and unit[-2].isalpha() else unit


def parse_number(text, separator, unit):
    """Return a float, or None if `text` is missing. A `separator` of None disables amounts."""
    if separator != "," and LITERAL.fullmatch(text):
        return float(text)
    if separator and (amount := parse_amount(text, separator)) is not None:
        return amount
    if text.lower() in MISSING_WORDS:
        return None
    number_text, text_unit = split_unit(text)
    if unit and text_unit == unit:
        return parse_number(number_text, separator, None)
    raise ValueError(f"cannot parse {text!r} as a number")


def parse_with_each(parse, texts, options):
    """Return the results of `parse` for each of `options` that parses all of `texts`."""
    results = []
    for option in options:
        with suppress(ValueError):
            results.append([parse(clean_text(text), option) for text in texts])
    if not results:
        raise ValueError(f"none of the options {options} parses all of {texts[:5]}")
    return results


def parse_numbers(texts, separator, unit):
    if not separator:
        with suppress(ValueError):
            return [parse_number(clean_text(text), None, unit) for text in texts]
    results = parse_with_each(
        lambda text, option: parse_number(text, option, unit), texts, separator or ".,"
    )
    differing = [
        text for text, *numbers in zip(texts, *results, strict=True) if len({*numbers}) > 1
    ]
    if differing and not any(re.match(r"[-(]*[$£¥₹]", clean_text(text)) for text in differing):
        raise ValueError(f"the decimal separator of {differing[0]!r} is ambiguous")
    return results[0]


def convert_date_fields(fields):
    year, month = int(fields["year"]), fields["month"].lower()
    if len(fields["year"]) <= 2:
        if 40 <= year <= 68:
            raise ValueError(f"the century of year {year} is ambiguous")
        year += 1900 if year > 68 else 2000
    if "day" not in fields and not 1800 <= year <= 2200:
        raise ValueError(f"year must be 1800 to 2200 in a format without a day, got {year}")
    month = int(month) if month.isdigit() else MONTH_ABBREVIATIONS.index(month[:3]) + 1
    hour, minute, second = (int(fields[key] or 0) for key in ("hour", "minute", "second"))
    if fields["meridiem"]:
        if not 1 <= hour <= 12 or fields["prefix"] == "T" or fields["fraction"]:
            raise ValueError(f"invalid 12-hour time: {fields}")
        hour = hour % 12 + 12 * (fields["meridiem"].lower() == "pm")
    offset = 0
    if fields["zone"]:
        if "," in fields["prefix"]:
            raise ValueError(f"a time after a comma cannot have a zone: {fields}")
        parts = zip(re.findall(r"\d\d", fields["zone"]), (3600, 60, 1), strict=False)
        offset = sum(int(part) * factor for part, factor in parts)
        offset *= -1 if "-" in fields["zone"] else 1
    if second > 60:
        raise ValueError(f"second must be at most 60, got {second}")
    _, seconds = normalize_value(datetime(year, month, int(fields.get("day", 1)), hour, minute))
    seconds += min(second, 59) - offset + float(fields["fraction"] or 0)
    return "instant" if fields["zone"] else "date", seconds


def parse_date(text, is_day_first):
    if text.lower() in (*MISSING_WORDS, "-", "--", "---"):
        return None
    order = ("%d", "%m") if is_day_first else ("%m", "%d")
    ordered_formats = [mark.join((*order, year)) for year in ("%Y", "%y") for mark in "/.-"]
    for day_format in DAY_FORMATS + ordered_formats:
        pattern = re.sub(r"%.|[ .]", lambda match: DIRECTIVES[match[0]], day_format)
        if match := re.fullmatch(pattern + TIME_PATTERN, text, re.I | re.A):
            with suppress(ValueError):
                return convert_date_fields(match.groupdict())
    raise ValueError(f"cannot parse {text!r} as a date")


def parse_dates(texts, is_day_first):
    orders = [True, False] if is_day_first is None else [is_day_first]
    results = parse_with_each(parse_date, texts, orders)
    if results[0] != results[-1]:
        raise ValueError(f"the order of day and month in {texts[:5]} is ambiguous")
    return results[0]


def parse_column(values, parse, *options):
    """Return `values` with the text elements parsed as one batch."""
    values = [decode_text(value) for value in values]
    parsed = iter(parse([value for value in values if isinstance(value, str)], *options))
    return [next(parsed) if isinstance(value, str) else value for value in values]


# Encoding


def get_family(value):
    if isinstance(value, tuple) and value[0] in ("date", "instant"):
        return "time"
    if isinstance(value, NUMBER_TYPES):
        return "number"
    return {str: "text", bytes: "bytes"}.get(type(value), "other")


def compute_conversion_keys(values, has_times, rounds_floats):
    if has_times:
        with suppress(ValueError):
            times = parse_column(values, parse_dates, None)
            times_present = [time for time in times if time is not None]
            type_names = {time[0] if isinstance(time, tuple) else None for time in times_present}
            if type_names in ({"date"}, {"instant"}):
                return [time and time[1] for time in times]
        if len(values) > 1:
            return [compute_conversion_keys([it], has_times, rounds_floats)[0] for it in values]
    keys = []
    for key in values:
        if isinstance(key, str | bytes):
            key = key.decode(errors="surrogateescape") if isinstance(key, bytes) else key
            text = key.strip().lower()
            if LITERAL.fullmatch(text):
                key = int(text) if text.lstrip("+-").isdigit() else float(text)
            else:
                key = {"true": True, "false": False}.get(text, key)
        if rounds_floats and isinstance(key, float):
            with suppress(OverflowError):
                (key,) = struct.unpack("<f", struct.pack("<f", key))
        keys.append(key)
    return keys


def convert_categories(values, categories, rounds_floats):
    """Return a dict from each of `values` that converts to a category to that category's index."""
    candidates = {
        index: category
        for index, category in enumerate(categories)
        if category is not None and not isinstance(category, dict)
    }
    families = set(map(get_family, candidates.values()))
    if len(families) != 1:
        return {}
    values = [value for value in values if rounds_floats or get_family(value) not in families]
    has_times = "time" in families | set(map(get_family, values))
    category_keys = compute_conversion_keys(list(candidates.values()), has_times, rounds_floats)
    value_keys = compute_conversion_keys(values, has_times, rounds_floats)
    return {
        value: list(candidates)[category_keys.index(key)]
        for value, key in zip(values, value_keys, strict=True)
        if key is not None and category_keys.count(key) == 1
    }


def encode_categories(feature, values):
    categories = [decode_value(category) for category in feature["categories"]]
    is_ordinal = feature["type"] == "ordinal"
    merges_spellings = not is_ordinal and feature.get("merges_spellings")
    spelling_indices = {
        compute_spelling_key(category): index
        for index, category in enumerate(categories)
        if merges_spellings and isinstance(category, str)
    }

    def find_category(value):
        if value in categories:
            return categories.index(value)
        if isinstance(value, str) and compute_spelling_key(value) in spelling_indices:
            return spelling_indices[compute_spelling_key(value)]
        redacted = {"hash": compute_hash(value, merges_spellings)}
        return categories.index(redacted) if redacted in categories else None

    indices = {value: find_category(value) for value in values if value is not None}
    if is_ordinal or feature.get("converts_types"):
        unmatched = [value for value, index in indices.items() if index is None]
        rounds_floats = not is_ordinal and feature.get("value_type") == "float32"
        indices |= convert_categories(unmatched, categories, rounds_floats)
        for value in unmatched:
            if indices[value] is None and isinstance(value, bytes):
                indices[value] = find_category(value.decode(errors="surrogateescape"))
    if is_ordinal:
        return [indices.get(value) for value in values]
    if feature.get("missing_is_category"):
        indices[None] = categories.index(None) if None in categories else None
    indices = {value: len(categories) if i is None else i for value, i in indices.items()}
    return [indices.get(value) for value in values]


def validate_number(value):
    if not isinstance(value, NUMBER_TYPES) or not abs(value) <= 1e150:
        raise ValueError(f"expected a number within ±1e150, got {value!r}")
    return float(value)


def encode_column(feature, values):
    values = [normalize_value(value) for value in values]
    if feature["type"] in ("categorical", "ordinal"):
        if feature["type"] == "categorical" and (math.inf in values or -math.inf in values):
            raise ValueError("expected a finite category, got infinity")
        return encode_categories(feature, values)
    if feature["type"] == "numeric":
        options = feature.get("decimal_separator"), feature.get("unit")
        values = parse_column(values, parse_numbers, *options)
        return [None if value is None else validate_number(value) for value in values]
    if feature["type"] == "datetime":
        type_name = "instant" if feature.get("has_time_zone") else "date"
        values = parse_column(values, parse_dates, feature.get("is_day_first"))
    else:
        type_name = "duration"
        values = [None if isinstance(v, str) and not v.strip() else v for v in values]
    for value in values:
        if value is not None and not (isinstance(value, tuple) and value[0] == type_name):
            raise ValueError(f"expected a value of type {type_name}, got {value!r}")
    return [value and value[1] for value in values]


def is_used(feature):
    if feature["type"] == "excluded" or feature["weight"] <= 0:
        return False
    if feature["type"] == "categorical":
        return any(feature["category_weights"])
    return feature.get("scaling") is not None


def get_column(model, records, index):
    names = model.get("column_names")
    has_names = isinstance(records[0], dict)
    if not (names and has_names) and len(records[0]) != model["column_count"]:
        raise ValueError(f"expected {model['column_count']} columns, got {len(records[0])}")
    if not has_names:
        return [record[index] for record in records]
    name = decode_value(names[index]) if names else list(records[0])[index]
    if not any(name in record for record in records):
        raise ValueError(f"records lack the column {name!r}")
    return [record.get(name) for record in records]


# Costs. An encoded table row is a dict from column index to value, without missing values.


def apply_transform(transform, x):
    if transform is None:
        return x
    if (threshold := transform.get("root_linear_below")) is not None:
        x = math.copysign(min(abs(x) ** 0.125, abs(x) * threshold**0.125 / threshold), x)
    clamped = min(max(x, transform["lower"]), transform["upper"])
    margin, excess = transform["margin"], x - clamped
    return clamped + margin * excess / (margin + abs(excess))


def compute_prototype_cost(model, row, cluster):
    cost = 0
    for index, x in row.items():
        feature, c = model["features"][index], cluster["center"][index]
        if feature["type"] == "categorical":
            triples = cluster.get("frequencies") or []
            frequencies = {category: f for column, category, f in triples if column == index}
            frequencies = frequencies or {c: 1}
            mismatch = (1 + sum(f * f for f in frequencies.values())) / 2 - frequencies.get(x, 0)
            cost += feature["weight"] * model["objective"]["gamma"] * mismatch
        else:
            transform, scale = feature["scaling"].get("transform"), feature["scaling"]["scale"]
            difference = apply_transform(transform, x) - apply_transform(transform, c)
            cost += feature["weight"] * (difference / scale) ** 2
    return cost


def compute_gower_term(feature, x, c, metric):
    if c is None:
        return feature.get("missing_medoid_cost")
    if feature["type"] != "categorical":
        is_constant = feature["statistics"]["minimum"] == feature["statistics"]["maximum"]
        return 0 if is_constant else abs(x - c) / feature["scaling"]["scale"]
    if metric != "gower" or not feature.get("order"):
        return x != c
    order = [decode_value(value) for value in feature["order"]]
    categories = map(decode_value, feature["categories"])
    ranks = {index: order.index(value) for index, value in enumerate(categories) if value in order}
    used_ranks = [rank for i, rank in ranks.items() if feature["category_weights"][i] > 0]
    rank_range = max(max(used_ranks) - min(used_ranks), 1)
    return min(1, abs(ranks.get(x, 1e10) - ranks.get(c, 1e10)) / rank_range)


def compute_table_cost(model, row, cluster):
    if model["objective"]["type"] != "k_medoids":
        return compute_prototype_cost(model, row, cluster)
    total = total_weight = 0
    for index, x in row.items():
        feature, c = model["features"][index], cluster["center"][index]
        if (term := compute_gower_term(feature, x, c, model["objective"]["metric"])) is not None:
            total += feature["weight"] * term
            total_weight += feature["weight"]
    return total / total_weight if total_weight else 1


def compute_levenshtein_distance(text, center):
    code_points = [ord(c) for c in center] if isinstance(center, str) else center
    current = list(range(len(code_points) + 1))
    for i, character in enumerate(decode_text(text)):
        previous, current = current, [i + 1]
        for j, code_point in enumerate(code_points):
            substitution = previous[j] + (ord(character) != code_point)
            current.append(min(substitution, previous[j + 1] + 1, current[j] + 1))
    return current[-1]


def compute_dtw_distance(objective, series, center):
    channel_count, window = objective["channel_count"], objective.get("window")
    steps = [step if isinstance(step, list) else [step] for step in series]
    while all(normalize_value(value) is None for value in steps[-1]):
        steps.pop()
    center = [center[i : i + channel_count] for i in range(0, len(center), channel_count)]
    n, m = len(steps), len(center)
    current = [0] + [math.inf] * m
    for i in range(n):
        previous, current = current, [math.inf] * (m + 1)
        for j in range(m):
            if window is None or -window - max(0, n - m) <= j - i <= window + max(0, m - n):
                cost = math.dist(steps[i], center[j]) ** 2
                current[j + 1] = cost + min(previous[j], previous[j + 1], current[j])
    return math.sqrt(current[m])


def compute_matrix_cost(model, x, cluster):
    objective, c = model["objective"], cluster["center"]
    metric = objective["metric"]
    if metric == "external":
        return x[cluster["medoid_index"]]
    if metric == "levenshtein":
        return compute_levenshtein_distance(x, c)
    if isinstance(c, str):
        layout = "<f" if objective.get("is_float32") else "<d"
        c = [number for (number,) in struct.iter_unpack(layout, base64.b64decode(c))]
    if metric == "dtw":
        return compute_dtw_distance(objective, x, c)
    if metric in ("haversine", "great_circle"):
        if metric == "great_circle":
            step = -1 if objective.get("is_longitude_first") else 1
            x, c = ([math.radians(angle) for angle in point[::step]] for point in (x, c))
        if abs(x[0]) > math.pi / 2 or abs(x[1]) > 2 * math.pi:
            raise ValueError(f"latitude or longitude is out of range: {x} radians")
        latitude_term, longitude_term = (math.sin((x[i] - c[i]) / 2) ** 2 for i in (0, 1))
        haversine = latitude_term + math.cos(x[0]) * math.cos(c[0]) * longitude_term
        angle = 2 * math.asin(min(1, math.sqrt(haversine)))
        return angle * 6371.0088 if metric == "great_circle" else angle
    weights = objective.get("column_weights") or [1] * len(x)

    def sum_terms(compute_term):
        return sum(w * compute_term(a, b) for w, a, b in zip(weights, x, c, strict=True))

    if objective["type"] == "k_means":
        if metric == "cosine":
            return 1 - sum_terms(lambda a, b: a * b) / (math.hypot(*x) or 1)
        metric = "sqeuclidean"
    if metric == "correlation":
        x_mean, c_mean = sum_terms(lambda a, b: a), sum_terms(lambda a, b: b)
        x, c = [a - x_mean / sum(weights) for a in x], [b - c_mean / sum(weights) for b in c]
    if metric in ("cosine", "correlation"):
        x_norm, c_norm = sum_terms(lambda a, b: a * a), sum_terms(lambda a, b: b * b)
        if not x_norm or not c_norm:
            return float(x_norm != c_norm)
        return 1 - sum_terms(lambda a, b: a * b) / math.sqrt(x_norm * c_norm)
    if metric == "chebyshev":
        return max(abs(a - b) for w, a, b in zip(weights, x, c, strict=True) if w > 0)
    if metric == "jaccard":
        union = sum_terms(lambda a, b: bool(a or b))
        return sum_terms(lambda a, b: bool(a) != bool(b)) / (union or 1)
    if metric == "hamming":
        return sum_terms(lambda a, b: a != b) / sum(weights)
    power = objective["p"] if metric == "minkowski" else 1 if metric == "manhattan" else 2
    total = sum_terms(lambda a, b: abs(a - b) ** power)
    return total if metric == "sqeuclidean" else total ** (1 / power)


def encode_records(model, records):
    features, metric = model.get("features"), model["objective"].get("metric")
    if metric in ("external", "levenshtein", "dtw"):
        return records
    if not features:
        columns = [get_column(model, records, index) for index in range(model["column_count"])]
        return [list(map(validate_number, row)) for row in zip(*columns, strict=True)]
    rows = [{} for _ in records]
    for index, feature in enumerate(features):
        if feature["type"] == "excluded":
            continue
        values = get_column(model, records, index)
        if is_used(feature):
            for row, value in zip(rows, encode_column(feature, values), strict=True):
                if value is not None:
                    row[index] = value
                elif metric == "hamming":
                    raise ValueError(f"column {index} has a missing value under metric 'hamming'")
    return rows


def compute_costs(model, records):
    """Return each record's cost at each cluster without offsets, or None if its label is -1."""
    features = model.get("features")
    compute_cost = compute_table_cost if features else compute_matrix_cost

    def is_unseen(index, value):
        feature = features[index]
        return feature["type"] == "categorical" and value == len(feature["categories"])

    return [
        None
        if features and all(is_unseen(*item) for item in row.items())
        else [compute_cost(model, row, cluster) for cluster in model["clusters"]]
        for row in encode_records(model, records)
    ]


def predict_labels(model, records):
    offsets = [cluster.get("offset") or 0 for cluster in model["clusters"]]
    labels = []
    for costs in compute_costs(model, records):
        totals = [cost + offsets[index] for index, cost in enumerate(costs or [math.inf])]
        labels.append(totals.index(min(totals)) if min(totals) < math.inf else -1)
    return labels
