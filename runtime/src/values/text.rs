//! Values as people type them.

use std::{ops::RangeInclusive, time::Duration};

use crate::Error;

/// A value, or what was expected in its place.
pub(crate) type Parsed<T> = Result<T, String>;

pub(crate) fn refusal(name: &str, value: &str, expected: &str) -> Error {
    Error::invalid(format_args!("{name} is {:?}: expected {expected}", clean(value)))
}

/// Drops surrounding space, invisible marks and one pair of quotes.
pub(crate) fn clean(value: &str) -> &str {
    let blank = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}');
    let value = value.trim_matches(blank);
    let unquoted = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')]
        .into_iter()
        .find_map(|(open, close)| value.strip_prefix(open)?.strip_suffix(close));
    unquoted.map_or(value, |inner| inner.trim_matches(blank))
}

/// The form in which words are compared: `One-Shot` is `oneshot`.
pub(crate) fn word(value: &str) -> String {
    clean(value).replace(['-', '_', ' '], "").to_ascii_lowercase()
}

pub(crate) fn signed(value: &str) -> Option<i64> {
    match value.strip_prefix("0x").or_else(|| value.strip_prefix("0X")) {
        Some(hex) => i64::from_str_radix(hex, 16).ok(),
        None => value.parse().ok(),
    }
}

pub(crate) fn integer<T: TryFrom<i64>>(value: &str, range: RangeInclusive<i64>) -> Parsed<T> {
    let number = signed(value).filter(|n| range.contains(n)).and_then(|n| n.try_into().ok());
    number.ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
}

pub(crate) fn threads(value: &str) -> Parsed<u32> {
    let threads = integer::<u32>(value, 32..=512).ok().filter(|n| n.is_multiple_of(32));
    threads.ok_or_else(|| "32 to 512, in whole wavefronts (multiples of 32 or 64)".into())
}

pub(crate) fn unroll(value: &str) -> Parsed<u32> {
    let factor = integer::<u32>(value, 1..=4).ok().filter(|n| n.is_power_of_two());
    factor.ok_or_else(|| "1, 2 or 4".into())
}

/// As firewalls and `sysctl` write a range: `7-9`, `7:9` or `7 9`.
pub(crate) fn ports(value: &str) -> Parsed<RangeInclusive<u16>> {
    let parts = value.split_once(['-', '–', ':']).or_else(|| value.split_once([' ', '\t']));
    let (first, last) = parts.unwrap_or((value, value));
    let port = |text: &str| integer(text.trim(), 1..=65535).ok();
    let range = port(first).zip(port(last)).map(|(first, last)| first..=last);
    let expected = "a rising range of ports from 1 to 65535, such as 29601-29700";
    range.filter(|range| !range.is_empty()).ok_or_else(|| expected.into())
}

pub(crate) fn flag(value: &str) -> Parsed<bool> {
    match word(value).as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => signed(value).map(|n| n != 0).ok_or_else(|| "0 or 1".into()),
    }
}

/// Seconds, unless a unit follows.
pub(crate) fn duration(value: &str) -> Parsed<Duration> {
    let number = value.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match word(&value[number.len()..]).as_str() {
        "ms" => 1e-3,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => f64::NAN,
    };
    let seconds = number.trim().parse::<f64>().map(|n| n * unit).ok();
    seconds.filter(|s| (1e-3..=1e9).contains(s)).map(Duration::from_secs_f64).ok_or_else(|| {
        "seconds from 0.001 to 1000000000, or a time such as 500ms, 10min or 2h".into()
    })
}
