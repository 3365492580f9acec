"""The words that name a statistic in a row's label."""

import re
import string

# For each statistic: the words that are sufficient by themselves, and the ambiguous words.
_KEYWORDS = frozendict(
    {
        "sum": (
            "total totals subtotal subtotals sum summe gesamt insgesamt zwischensumme totale "
            "totaal somme razem итого всего 合計 合计 总计 小計",
            "all overall tot suma summa soma",
        ),
        "mean": (
            "mean means average averages avg mittelwert durchschnitt moyenne promedio gemiddelde "
            "średnia среднее 平均",
            "all overall ave media média",
        ),
        "geometric mean": ("geomean", "geometric"),
        "median": ("median medians mediana médiane", "q2"),
        "minimum": ("", "min minimum lowest smallest"),
        "maximum": ("", "max maximum highest largest"),
        "range": ("", "range"),
        "count": ("", "n count nobs obs observations anzahl number size"),
        "variance": ("variance varianz", "var"),
        "standard deviation": ("stdev stddev deviation standardabweichung", "sd std dev"),
        "standard error": ("stderr standardfehler", "se sem error err"),
        "coefficient of variation": ("variationskoeffizient", "cv rsd variation"),
        "confidence interval": ("konfidenzintervall", "ci confidence"),
        "quartile": ("quartile percentile", "qu q1 q3"),
        "interquartile range": ("iqr", ""),
        "shape": ("skewness kurtosis", "skew mode"),
    }
)
UNAMBIGUOUS_WORDS = frozenset(word for words, _ in _KEYWORDS.values() for word in words.split())
_WORDS_BY_STATISTIC = frozendict(
    {statistic: frozenset(" ".join(words).split()) for statistic, words in _KEYWORDS.items()}
)
HEADING_WORDS = UNAMBIGUOUS_WORDS | {"summary", "statistics"}
KEYWORDS = HEADING_WORDS.union(*_WORDS_BY_STATISTIC.values())
_QUALIFIERS = frozenset(
    {"grand", "sub", "group", "overall", "column", "standard", "std", "weighted"}
)
_FILLER_WORDS = frozenset({"of", "values", "sample", "coefficient", "lower", "upper", "interval"})
_PUNCTUATION_TO_SPACE = str.maketrans(dict.fromkeys(string.punctuation + "±", " "))


def split_words(text: str) -> set[str]:
    """Return the lower-case words of `text`, without punctuation."""
    return set(text.lower().replace(".", "").translate(_PUNCTUATION_TO_SPACE).split())


def is_summary_label(label: str) -> bool:
    """Return whether `label` names a statistic unambiguously, as "Grand total" does."""
    words = split_words(re.sub(r"\(.*\)", "", label))
    return bool(words & UNAMBIGUOUS_WORDS) and words <= UNAMBIGUOUS_WORDS | _QUALIFIERS


def count_unrelated_words(label: str) -> int:
    """Return the number of words in `label` that are not part of a statistic's name."""
    words = split_words(re.sub(r"\d+(\.\d+)? ?%", "", label))
    return len(words - KEYWORDS - _QUALIFIERS - _FILLER_WORDS)


def list_named_statistics(label: str) -> list[str]:
    """Return the statistics that a row with `label` may contain."""
    words = split_words(label)
    names = [name for name, keywords in _WORDS_BY_STATISTIC.items() if words & keywords]
    # A row of totals may contain the mean of some columns.
    return [*dict.fromkeys([*names, "sum", "mean"])] if words & UNAMBIGUOUS_WORDS else names
