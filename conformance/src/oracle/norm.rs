//! What a fused norm makes of one row of sums.

use super::Format;

/// Elements are codes of the format. Each operation is an `f32` one, rounded by itself.
pub struct Norm<'a> {
    pub format: Format,
    pub weight: &'a [u64],
    pub epsilon: f32,
    pub weight_offset: f32,
}

impl Norm<'_> {
    fn value(&self, code: u64) -> f32 {
        self.format.decode(code) as f32
    }

    /// The new residual.
    pub fn add(&self, sums: &[u64], residual: &[u64]) -> Vec<u64> {
        let add = |(&sum, &old)| self.format.encode((self.value(sum) + self.value(old)).into());
        sums.iter().zip(residual).map(add).collect()
    }

    pub fn apply(&self, row: &[u64]) -> Vec<u64> {
        let squares = Vec::from_iter(row.iter().map(|&code| self.value(code) * self.value(code)));
        let inverse = 1.0 / (in_pairs(&squares) / row.len() as f32 + self.epsilon).sqrt();
        let normed = |(&code, &weight)| {
            let factor = self.weight_offset + self.value(weight);
            self.format.encode((self.value(code) * inverse * factor).into())
        };
        row.iter().zip(self.weight).map(normed).collect()
    }

    /// The scale of a normed row, and its codes in a format of e4m3.
    pub fn quantise(&self, normed: &[u64], fp8: Format) -> (f32, Vec<u64>) {
        // vLLM stops short of FNUZ's 240.
        let most = if fp8.decode(fp8.largest()) < 448.0 { 224.0 } else { 448.0 };
        let largest = normed.iter().map(|&code| self.value(code).abs()).fold(0.0, f32::max);
        let scale = f32::max(largest / most, 1.0 / (most * 512.0));
        (scale, normed.iter().map(|&code| fp8.encode((self.value(code) / scale).into())).collect())
    }
}

/// The first part is the longest power of two that leaves a second.
fn in_pairs(terms: &[f32]) -> f32 {
    if let [only] = terms {
        return *only;
    }
    let (first, second) = terms.split_at(terms.len().next_power_of_two() / 2);
    in_pairs(first) + in_pairs(second)
}

#[cfg(test)]
mod tests {
    use super::*;
    use wccl::DataType::{F8E4M3, F8E4M3Fnuz, F32};

    #[test]
    fn a_row_is_divided_by_the_root_of_its_mean_square() {
        let codes = |values: [f32; 4]| values.map(|value| u64::from(value.to_bits())).to_vec();
        let (format, weight) = (Format::of(F32).unwrap(), &codes([0.0, 1.0, 3.0, 13.0]));
        let norm = Norm { format, weight, epsilon: 4.0, weight_offset: 1.0 };
        let row = norm.add(&codes([1.0, -3.0, 0.0, 2.0]), &codes([3.0, -1.0, 0.0, 2.0]));
        let normed = norm.apply(&row);
        assert_eq!(normed, codes([1.0, -2.0, 0.0, 14.0]));
        let quantised = |fp8| norm.quantise(&normed, Format::of(fp8).unwrap());
        assert_eq!(quantised(F8E4M3), (1.0 / 32.0, vec![0x60, 0xe8, 0, 0x7e]));
        assert_eq!(quantised(F8E4M3Fnuz), (1.0 / 16.0, vec![0x60, 0xe8, 0, 0x7e]));
    }

    #[test]
    fn neighbours_are_added_first() {
        let large = (1 << 24) as f32;
        assert_eq!(in_pairs(&[large, 0.0, 1.0, 1.0, 1.0]), large + 4.0);
        assert_eq!(in_pairs(&[large, 1.0, 1.0]), large);
    }
}
