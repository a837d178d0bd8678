//! The bound of docs/compression.md, on one block of a compressed sum.

use super::Format;
use wccl::Compression;

/// What a compressed sum promises.
#[derive(Clone, Copy)]
pub struct Bound {
    format: Format,
    /// The error, as a share of the block's largest inputs.
    share: f64,
}

impl Bound {
    /// Elements that share a scale.
    pub const BLOCK: usize = 32;
    /// Calls with a shorter input are exact.
    pub const LEAST_BYTES: usize = 64 << 10;

    /// For a plan that compresses a sum this many times, after the inputs.
    pub fn new(compression: Compression, format: Format, times: usize) -> Option<Self> {
        let steps = match compression {
            Compression::Int8 => 254.0,
            Compression::Int4 => 14.0,
            _ => return None,
        };
        Some(Self { format, share: (times + 1) as f64 / steps * 1.001 })
    }

    /// For `largest` inputs whose sum is this large.
    pub fn error(&self, largest: f64) -> f64 {
        self.share * largest
    }

    /// Takes each rank's codes of the block, and the bias's. Fails with the index of a wrong one.
    pub fn judge(
        &self,
        inputs: &[Vec<u64>],
        bias: Option<&[u64]>,
        found: &[u64],
    ) -> Result<(), (usize, String)> {
        let format = self.format;
        let largest = |codes: &Vec<u64>| {
            let finite =
                codes.iter().map(|&code| format.decode(code).abs()).filter(|it| it.is_finite());
            finite.fold(f32::MIN_POSITIVE.into(), f64::max)
        };
        let packing = self.error(inputs.iter().map(largest).sum());
        for (index, found) in found.iter().map(|&code| format.decode(code)).enumerate() {
            let terms = inputs
                .iter()
                .map(|codes| &codes[..])
                .chain(bias)
                .map(|codes| format.decode(codes[index]));
            let (sum, size) =
                terms.clone().fold((0.0, 0.0), |(sum, size), it| (sum + it, size + it.abs()));
            // The result is rounded, and again with its bias.
            let most =
                packing + 2.0 * (format.unit_roundoff() * (size + packing) + format.decode(1));
            let holds = match () {
                () if !size.is_finite() => !found.is_finite(),
                () if size == 0.0 => found == 0.0,
                () if !found.is_finite() => size + most >= format.decode(format.largest()),
                () => (found - sum).abs() <= most,
            };
            if !holds {
                let terms = Vec::from_iter(terms);
                return Err((
                    index,
                    format!("{found:?}, not within {most:e} of the sum of {terms:?}"),
                ));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wccl::DataType;

    #[test]
    fn each_promise_can_be_broken() {
        let format = Format::of(DataType::F32).unwrap();
        let codes = |values: [f64; 4]| values.map(|value| format.encode(value)).to_vec();
        let inputs = [codes([127.0, 1.0, 0.0, f64::INFINITY]), codes([127.0, 1.0, 0.0, 1.0])];
        let bound = Bound::new(Compression::Int8, format, 0).unwrap();
        let wrong = |found| bound.judge(&inputs, None, &codes(found)).err().map(|(index, _)| index);
        assert_eq!(wrong([254.0, 3.0, 0.0, f64::NAN]), None);
        assert_eq!(wrong([f64::INFINITY, 2.0, 0.0, f64::NAN]), Some(0));
        assert_eq!(wrong([254.0, 3.1, 0.0, f64::NAN]), Some(1));
        assert_eq!(wrong([254.0, 2.0, 0.1, f64::NAN]), Some(2));
        assert_eq!(wrong([254.0, 2.0, 0.0, 254.0]), Some(3));
    }
}
