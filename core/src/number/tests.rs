use super::*;
use crate::DataType;
use crate::Operator;

/// Checks every finite value against the format's definition, and both sides of every tie.
fn check_format<T: Element<Accumulator = f32>>(mantissa: u32, bias: i32, largest: f64) {
    let sign = 1u64 << (8 * size_of::<T>() - 1);
    let power = |exponent: i32| f64::from_bits(((1023 + exponent) as u64) << 52);
    let defined = |code: u64| {
        let fraction = (code % (1 << mantissa)) as f64 * power(-(mantissa as i32));
        match (code >> mantissa) as i32 {
            0 => fraction * power(1 - bias),
            exponent => (1.0 + fraction) * power(exponent - bias),
        }
    };
    let narrow = |value: f32| T::narrow(value).to_word();
    for code in (0..sign).take_while(|&code| defined(code) <= largest) {
        let value = defined(code);
        assert_eq!(T::from_word(code).to_f64(), value, "{} {code:#x}", T::DATA_TYPE);
        assert_eq!(narrow(value as f32), code);
        if code > 0 {
            assert_eq!(T::from_word(code | sign).to_f64(), -value);
            assert_eq!(narrow(-value as f32), code | sign);
            let tie = ((defined(code - 1) + value) / 2.0) as f32;
            assert_eq!(narrow(tie.next_down()), code - 1);
            assert_eq!(narrow(tie), code & !1);
            assert_eq!(narrow(tie.next_up()), code);
        }
    }
    for nan in [0x7f80_0001, 0x7fc0_0000, 0xffff_ffff] {
        assert!(T::narrow(f32::from_bits(nan)).widen().is_nan());
    }
}

#[test]
fn small_floats_hold_their_defined_values_and_round_to_nearest_even() {
    check_format::<F16>(10, 15, 65504.0);
    check_format::<Bf16>(7, 127, f32::from_bits(0x7f7f_0000).into());
    check_format::<F8E4M3>(3, 7, 448.0);
    check_format::<F8E5M2>(2, 15, 57344.0);
    check_format::<F8E4M3Fnuz>(3, 8, 240.0);
    check_format::<F8E5M2Fnuz>(2, 16, 57344.0);
}

#[test]
fn sixteen_bit_floats_overflow_and_fp8_clamps() {
    assert_eq!(F16::narrow(65519.9).widen(), 65504.0);
    assert_eq!(F16::narrow(-65520.0).widen(), f32::NEG_INFINITY);
    assert_eq!(Bf16::narrow(f32::MAX).widen(), f32::INFINITY);
    for huge in [61440.0, f32::MAX, f32::INFINITY] {
        assert_eq!(F8E4M3::narrow(huge).widen(), 448.0);
        assert_eq!(F8E5M2::narrow(-huge).widen(), -57344.0);
        assert_eq!(F8E4M3Fnuz::narrow(-huge).widen(), -240.0);
        assert_eq!(F8E5M2Fnuz::narrow(huge).widen(), 57344.0);
    }
}

#[test]
fn each_format_has_its_own_special_values() {
    fn specials<T: Element>() -> (usize, usize) {
        let values = (0..1 << (8 * size_of::<T>())).map(|word| T::from_word(word).to_f64());
        (values.clone().filter(|v| v.is_nan()).count(), values.filter(|v| v.is_infinite()).count())
    }
    assert_eq!(specials::<F16>(), (2046, 2));
    assert_eq!(specials::<Bf16>(), (254, 2));
    assert_eq!(specials::<F8E4M3>(), (2, 0));
    assert_eq!(specials::<F8E5M2>(), (6, 2));
    assert_eq!(specials::<F8E4M3Fnuz>(), (1, 0));
    assert_eq!(specials::<F8E5M2Fnuz>(), (1, 0));
    assert_eq!(F8E4M3::narrow(-1e-30).to_bits(), 0x80);
    assert_eq!(F8E4M3Fnuz::narrow(-1e-30).to_bits(), 0);
    assert_eq!(F8E5M2Fnuz::narrow(-0.0).to_bits(), 0);
}

#[test]
fn min_and_max_order_zeros_and_skip_nan() {
    let signalling = f32::from_bits(0x7f80_0001);
    for (a, b, least, greatest) in
        [(0.0, -0.0, -0.0f32, 0.0f32), (f32::NAN, 2.0, 2.0, 2.0), (signalling, -1.0, -1.0, -1.0)]
    {
        for (a, b) in [(a, b), (b, a)] {
            assert_eq!(Operator::Min.combine(a, b).to_bits(), least.to_bits());
            assert_eq!(Operator::Max.combine(a, b).to_bits(), greatest.to_bits());
        }
    }
    assert!(f64::NAN.least(f64::NAN).is_nan());
}

#[test]
fn integers_wrap_and_truncate() {
    assert_eq!(100i8.plus(100), -56);
    assert_eq!(u64::MAX.times(u64::MAX), 1);
    assert_eq!((-7i32).divide(2), -3);
    assert_eq!((-128i8).divide(128), -1);
    assert_eq!(255u8.divide(256), 0);
}

#[test]
fn identities_change_nothing() {
    for &data_type in DataType::ALL {
        with_element!(data_type, T => {
            assert_eq!((T::DATA_TYPE, size_of::<T>()), (data_type, data_type.size()));
            for value in [-0.0, 0.0, -3.0, f64::INFINITY, f64::NEG_INFINITY] {
                let value = T::from_f64(value).widen();
                for &operator in Operator::ALL {
                    let same = crate::with_combine!(operator, C => C::combine(C::identity(), value));
                    assert_eq!(same.to_word(), value.to_word(), "{data_type} {operator}");
                }
            }
        });
    }
}
