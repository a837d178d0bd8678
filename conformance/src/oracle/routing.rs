//! Where the rows of a dispatch arrive, and which of them a combine sums.

/// A token: its rank, and its place there.
pub type Token = (usize, usize);

/// The rows that each rank receives.
pub struct Arrivals(Vec<Vec<Token>>);

impl Arrivals {
    /// Takes each rank's tokens' ids.
    pub fn new(ids: &[Vec<Vec<i32>>], experts: usize) -> Self {
        let tokens =
            || (0..ids.len()).flat_map(|rank| (0..ids[rank].len()).map(move |token| (rank, token)));
        let rows = |rank: usize| {
            let own =
                (rank * experts / ids.len()) as i32..((rank + 1) * experts / ids.len()) as i32;
            Vec::from_iter(
                tokens()
                    .filter(|&(from, token)| ids[from][token].iter().any(|id| own.contains(id))),
            )
        };
        Self((0..ids.len()).map(rows).collect())
    }

    pub fn at(&self, rank: usize) -> &[Token] {
        &self.0[rank]
    }

    /// From each rank, and then from all.
    pub fn counts(&self, rank: usize) -> Vec<usize> {
        let from = |source| self.at(rank).iter().filter(|token| token.0 == source).count();
        (0..self.0.len()).map(from).chain([self.at(rank).len()]).collect()
    }

    /// The rank and the row of each copy of a token, in rank order.
    pub fn copies(&self, token: Token) -> Vec<(usize, usize)> {
        let found =
            |(rank, rows): (usize, &Vec<Token>)| Some((rank, rows.binary_search(&token).ok()?));
        self.0.iter().enumerate().filter_map(found).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_arrives_once_at_each_rank_that_has_any_of_its_experts() {
        let ids = [vec![vec![3, 2], vec![-1, -1], vec![0, 3]], vec![vec![2, -1]]];
        let arrivals = Arrivals::new(&ids, 4);
        assert_eq!([arrivals.at(0), arrivals.at(1)], [&[(0, 2)][..], &[(0, 0), (0, 2), (1, 0)]]);
        assert_eq!(arrivals.counts(1), [2, 1, 3]);
        assert_eq!([(0, 1), (0, 2)].map(|it| arrivals.copies(it)), [vec![], vec![(0, 0), (1, 1)]]);
    }
}
