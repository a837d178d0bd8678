//! The values of NCCL's and RCCL's variables. Those libraries run whatever these hold, so here a
//! value is used, adjusted or ignored, and never refused.

use std::{ffi::CString, net::Ipv6Addr, ops::RangeInclusive};

use super::text;
use crate::values::Distance;

/// What a value comes to.
pub(super) struct Reading<T> {
    /// `None` leaves the setting unset.
    pub value: Option<T>,
    /// Says how, if it was not taken as it stands.
    pub remark: Option<String>,
}

impl<T> Reading<T> {
    const UNSET: Self = Self { value: None, remark: None };

    pub fn of(parsed: text::Parsed<T>) -> Self {
        match parsed {
            Ok(value) => Self { value: Some(value), remark: None },
            Err(expected) => Self::ignored(&expected),
        }
    }

    fn ignored(expected: &str) -> Self {
        Self { value: None, remark: Some(format!("ignored, expected {expected}")) }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Reading<U> {
        Reading { value: self.value.map(convert), remark: self.remark }
    }
}

/// The number at the start, in C's notation as NCCL reads it, and whether that is all of `value`.
fn leading_number(value: &str) -> Option<(i64, bool)> {
    let (text, mut end) = (CString::new(value).ok()?, std::ptr::null_mut());
    // SAFETY: a C string, and a pointer to a local.
    let number = unsafe { libc::strtoll(text.as_ptr(), &mut end, 0) };
    let length = end.addr() - text.as_ptr().addr();
    let overflowed = number == i64::MIN || number == i64::MAX;
    (length > 0 && !overflowed).then_some((number, length == value.len()))
}

/// `fit` gives the nearest number that can be used, if there is one. NCCL's -1 means unset.
fn number(value: &str, expected: &str, fit: impl Fn(i64) -> Option<i64>) -> Reading<u32> {
    match leading_number(value).map(|(number, whole)| (number, whole, fit(number))) {
        Some((number, whole, Some(used))) => Reading {
            value: Some(used as u32),
            remark: (!whole || used != number).then(|| format!("taken as {used}")),
        },
        Some((-1, true, None)) => Reading::UNSET,
        _ => Reading::ignored(expected),
    }
}

fn describe(range: &RangeInclusive<i64>) -> String {
    format!("a whole number from {} to {}", range.start(), range.end())
}

/// A quantity: more than the most is the most.
pub(super) fn amount(value: &str, range: RangeInclusive<i64>) -> Reading<u32> {
    number(value, &describe(&range), |n| (n >= *range.start()).then(|| n.min(*range.end())))
}

/// A number that names something, so that no other can stand in for it.
pub(super) fn index(value: &str, range: RangeInclusive<i64>) -> Reading<u32> {
    number(value, &describe(&range), |n| range.contains(&n).then_some(n))
}

/// Any number but 0 is on.
pub(super) fn flag(value: &str) -> Reading<bool> {
    match text::flag(value) {
        Err(expected) => number(value, &expected, |n| Some((n != 0).into())).map(|n| n != 0),
        parsed => Reading::of(parsed),
    }
}

/// A name, or one of the numbers that NCCL had before the names.
pub(super) fn level(value: &str) -> Reading<Distance> {
    match value.starts_with(|c: char| c.is_ascii_digit()) {
        true => amount(value, 0..=5).map(Distance::numbered),
        false => Reading::of(Distance::parse(value)),
    }
}

/// `host:port`. NCCL takes the first of a list, and the low 16 bits of the port, or of -1 if there
/// is none. What has no host is left for joining to refuse, as NCCL does.
pub(super) fn address(value: &str) -> Reading<String> {
    let first = value.split(',').map(str::trim).find(|entry| !entry.is_empty()).unwrap_or(value);
    let bare = first.split_once("://").map_or(first, |(_, rest)| rest).trim_end_matches('/');
    let end = if bare.starts_with('[') { bare.find(']').map(|at| at + 1) } else { bare.find(':') };
    let (host, rest) = bare.split_at(end.unwrap_or(bare.len()));
    let typed = rest.trim_start_matches([':', ' ']);
    let is_plain = first == value && typed.parse::<u16>().is_ok_and(|port| port != 0);
    if is_plain
        || host.is_empty()
        || bare.contains("::") && end == bare.find(':')
        || bare.parse::<Ipv6Addr>().is_ok()
    {
        return Reading::of(Ok(value.into()));
    }
    let digits =
        typed.char_indices().take_while(|&(at, c)| c.is_ascii_digit() || (at, c) == (0, '-'));
    let port = typed[..digits.count()].parse::<i64>().map_or(0, |port| port as u16);
    let used = format!("{host}:{}", if port == 0 { u16::MAX } else { port });
    Reading { remark: Some(format!("taken as {used}")), value: Some(used) }
}

/// Rewrites the value of a variable that stands for a field of the config as ours would have it.
pub(super) fn translate(name: &str, value: &str) -> Reading<String> {
    let spelt = |number: u32| number.to_string();
    match name {
        "NCCL_DEBUG" => Reading::of(log_level(value)).map(str::to_owned),
        // On is NCCL's default, and must not lift the bound as ours does.
        "NCCL_GRAPH_REGISTER" => match flag(value) {
            Reading { value: Some(true), .. } => Reading::UNSET,
            other => other.map(|on| on.to_string()),
        },
        "RCCL_WARP_SPEED_ENABLE" => flag(value).map(|on| if on { "warp" } else { "block" }.into()),
        // An index into RCCL's factors, which go further than ours.
        "RCCL_UNROLL_FACTOR" => amount(value, 0..=2).map(|index| spelt(1 << index)),
        _ if value == "0" => Reading::UNSET,
        // Whole wavefronts on any GPU.
        "RCCL_THREADS_PER_BLOCK" => {
            let fit = |n: i64| (n > 0).then(|| n.clamp(64, 512) / 64 * 64);
            number(value, "64 to 512", fit).map(spelt)
        }
        _ => amount(value, 1..=1024).map(spelt),
    }
}

fn log_level(value: &str) -> text::Parsed<&'static str> {
    match text::word(value).as_str() {
        "none" | "off" | "0" | "error" => Ok("error"),
        "version" | "warn" | "warning" | "abort" => Ok("warn"),
        "info" => Ok("info"),
        "trace" | "debug" => Ok("debug"),
        _ => Err("one of NONE, VERSION, WARN, INFO, TRACE".into()),
    }
}
