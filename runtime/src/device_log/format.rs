//! printf, for arguments that know their own types. One of the wrong type is shown, not misread.

use std::ffi::CString;

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Integer { bits: u64, size: u32 },
    Float(f64),
    Pointer(u64),
    Text(String),
}

/// Bounds a width or a precision, and so the memory that one field takes.
const WIDEST: usize = 1024;

/// `%[flags][width][.precision][length]conversion`.
struct Field<'a> {
    flags: &'a str,
    left: bool,
    width: usize,
    precision: Option<usize>,
    length: &'a str,
    conversion: char,
}

type Arguments<'a> = std::slice::Iter<'a, Argument>;

pub fn format(pattern: &str, arguments: &[Argument]) -> String {
    let (mut text, mut rest, mut arguments) = (String::new(), pattern, arguments.iter());
    while let Some(start) = rest.find('%') {
        text += &rest[..start];
        let whole = &rest[start..];
        rest = &whole[1..];
        let field = Field::parse(&mut rest, &mut arguments);
        let written = &whole[..whole.len() - rest.len()];
        text += &match field {
            Some(Field { conversion: '%', .. }) => "%".into(),
            Some(field) => match arguments.next() {
                Some(value) => {
                    field.show(value).unwrap_or_else(|| format!("<{written}: {value:?}>"))
                }
                None => format!("<{written}: no argument>"),
            },
            None => written.into(),
        };
    }
    text + rest
}

fn take<'a>(rest: &mut &'a str, allowed: &str) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !allowed.contains(c)).unwrap_or(rest.len()));
    taken
}

fn number(rest: &mut &str, arguments: &mut Arguments) -> i64 {
    let Some(after) = rest.strip_prefix('*') else {
        return take(rest, "0123456789").parse().unwrap_or(0);
    };
    *rest = after;
    match arguments.next() {
        Some(&Argument::Integer { bits, .. }) => (bits as i32).into(),
        _ => 0,
    }
}

impl<'a> Field<'a> {
    fn parse(rest: &mut &'a str, arguments: &mut Arguments) -> Option<Self> {
        let (flags, width) = (take(rest, "-+ #0"), number(rest, arguments));
        let precision = (!take(rest, ".").is_empty()).then(|| number(rest, arguments));
        let (length, conversion) = (take(rest, "hlLjzt"), rest.chars().next()?);
        *rest = &rest[conversion.len_utf8()..];
        Some(Self {
            flags,
            left: flags.contains('-') || width < 0,
            width: WIDEST.min(width.unsigned_abs() as usize),
            precision: precision.and_then(|p| usize::try_from(p).ok()).map(|p| p.min(WIDEST)),
            length,
            conversion,
        })
    }

    fn show(&self, argument: &Argument) -> Option<String> {
        let (width, most) = (self.width, self.precision.unwrap_or(usize::MAX));
        let pad = |text: &str| {
            if self.left { format!("{text:<width$}") } else { format!("{text:>width$}") }
        };
        match (self.conversion, argument) {
            ('s', Argument::Text(text)) => Some(pad(&text[..text.floor_char_boundary(most)])),
            ('s', Argument::Pointer(0)) => Some(pad("(null)")),
            ('c', &Argument::Integer { bits, .. }) => {
                Some(pad(&char::from(bits as u8).to_string()))
            }
            ('p', Argument::Pointer(bits) | Argument::Integer { bits, .. }) => {
                Some(pad(&format!("{bits:#x}")))
            }
            _ => self.show_number(argument),
        }
    }

    /// Leaves the many rules for digits to the C library.
    fn show_number(&self, argument: &Argument) -> Option<String> {
        let Self { flags, width, conversion, .. } = *self;
        let pattern = |length: &str| {
            let left = if self.left { "-" } else { "" };
            CString::new(format!("%{left}{flags}*.*{length}{conversion}")).ok()
        };
        let (width, precision) = (width as i32, self.precision.map_or(-1, |p| p as i32));
        let mut text = [0u8; 2 * WIDEST];
        let (to, room) = (text.as_mut_ptr().cast(), text.len());
        let written = match (conversion, argument) {
            ('d' | 'i' | 'u' | 'o' | 'x' | 'X', &Argument::Integer { bits, size }) => {
                let size = [("hh", 1), ("h", 2)]
                    .iter()
                    .find(|it| it.0 == self.length)
                    .map_or(size, |it| it.1);
                let (unused, signed) = (64 - 8 * size, matches!(conversion, 'd' | 'i'));
                let value = if signed {
                    (bits << unused) as i64 >> unused
                } else {
                    (bits << unused >> unused) as i64
                };
                // SAFETY: the pattern takes two ints and a long long, and `room` bounds the text.
                unsafe {
                    libc::snprintf(to, room, pattern("ll")?.as_ptr(), width, precision, value)
                }
            }
            ('f' | 'F' | 'e' | 'E' | 'g' | 'G' | 'a' | 'A', &Argument::Float(value)) => {
                // SAFETY: the pattern takes two ints and a double, and `room` bounds the text.
                unsafe { libc::snprintf(to, room, pattern("")?.as_ptr(), width, precision, value) }
            }
            _ => return None,
        };
        Some(String::from_utf8_lossy(text.get(..usize::try_from(written).ok()?)?).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::Argument::*;
    use super::*;

    fn int(value: i32) -> Argument {
        Integer { bits: value as u64, size: 4 }
    }

    #[test]
    fn fields_read_as_in_c() {
        for (pattern, arguments, text) in [
            ("%d %u %#x %hhu", vec![int(-1); 4], "-1 4294967295 0xffffffff 255"),
            ("%lu", vec![Integer { bits: u64::MAX, size: 8 }], "18446744073709551615"),
            ("%+05d|%-3c|%*d|", vec![int(7), int(65), int(-3), int(1)], "+0007|A  |1  |"),
            ("%.2f %e %g", vec![Float(1500.125); 3], "1500.12 1.500125e+03 1500.12"),
            ("%5.2s %p 100%%", vec![Text("abc".into()), Pointer(0xff00)], "   ab 0xff00 100%"),
        ] {
            assert_eq!(format(pattern, &arguments), text);
        }
    }

    #[test]
    fn mistakes_are_shown() {
        assert_eq!(format("%d %s %", &[Float(1.5)]), "<%d: Float(1.5)> <%s: no argument> %");
        assert_eq!(format("%n%é", &[Pointer(8)]), "<%n: Pointer(8)><%é: no argument>");
        assert_eq!(format("%99999999d", &[int(1)]).len(), WIDEST);
    }
}
