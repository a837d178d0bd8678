//! Which ports two ranks try, and in what order: the fastest, then the nearest to their GPUs, and
//! among equals the one that the host's other ranks leave free.

use std::cmp::Reverse;

use super::ports::{MAX_PORTS, Port};
use crate::{
    Result,
    bootstrap::wire::{Reader, Writer},
    config::Settings,
    gpu::Slot,
};

/// The lead's port, and the other rank's.
type Pair<'a> = [&'a Port; 2];

/// What a rank tells each peer.
pub(super) struct Choices {
    ports: Vec<Port>,
    /// How many lower ranks of its host like the same ports best.
    turn: u32,
    /// How many ranks its host has, and the lowest of them.
    host: (u32, Reverse<u32>),
}

/// A rank among those of its host.
pub(super) struct Standing {
    /// The bus id of each one's GPU, or nothing for a CPU.
    pub gpus: Vec<String>,
    pub index: usize,
    pub first_rank: usize,
}

impl Choices {
    pub fn new(settings: &Settings, standing: &Standing) -> Result<Self> {
        let mut ports = Port::all(settings)?;
        let cards: Vec<_> = ports.iter().map(|port| Slot::of_rdma_card(&port.card)).collect();
        let mut favourites = Vec::new();
        // This rank comes last, so its distances stay.
        for gpu in standing.gpus[..=standing.index].iter().map(|gpu| Slot::of_gpu(gpu)) {
            ports.iter_mut().zip(&cards).for_each(|(port, at)| port.distance = at.distance(&gpu));
            let best = ports.iter().map(Port::merit).max();
            favourites.push(Vec::from_iter(ports.iter().map(|port| Some(port.merit()) == best)));
        }
        let alike = favourites.iter().filter(|&other| *other == favourites[standing.index]);
        ports.sort_by_key(|port| Reverse(port.merit()));
        ports.truncate(MAX_PORTS);
        let host = (standing.gpus.len() as u32, Reverse(standing.first_rank as u32));
        Ok(Self { ports, turn: alike.count() as u32 - 1, host })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        writer.u32(self.turn).u32(self.host.0).u32(self.host.1.0);
        self.ports.iter().for_each(|port| port.write(&mut writer));
        writer.0
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (mut reader, mut ports) = (Reader(bytes), Vec::new());
        let (turn, host) = (reader.u32()?, (reader.u32()?, Reverse(reader.u32()?)));
        while !reader.0.is_empty() {
            ports.push(Port::read(&mut reader)?);
        }
        Ok(Self { ports, turn, host })
    }

    /// Our port and theirs for each attempt. The peer comes to the same list.
    pub fn pairings<'a>(&'a self, theirs: &'a Self, is_lower: bool) -> Vec<Pair<'a>> {
        // The same host leads in all pairs between two, so that each of its turns comes as often.
        match (self.host, is_lower) > (theirs.host, !is_lower) {
            true => in_order(self, theirs),
            false => in_order(theirs, self).into_iter().map(|[lead, ours]| [ours, lead]).collect(),
        }
    }
}

/// Pairs of one class are as fast, and as likely to work.
fn class([one, other]: &Pair<'_>) -> impl Ord + use<> {
    (one.speed.min(other.speed), one.affinity(other))
}

fn merit(pair @ [one, other]: &Pair<'_>) -> impl Ord + use<> {
    let distance = one.distance as u8 + other.distance as u8;
    (class(pair), Reverse(distance), !one.ethernet, one.address().is_ipv4())
}

/// Cards of one name are likely to be on one rail, and some rails reach no other.
fn is_rail([one, other]: &Pair<'_>) -> bool {
    one.card == other.card
}

/// After the best pair, each class gets one try before any gets a second. So fast cards that do
/// not reach each other leave an attempt to slow ones that do.
fn in_order<'a>(lead: &'a Choices, other: &'a Choices) -> Vec<Pair<'a>> {
    let all = lead.ports.iter().flat_map(|one| other.ports.iter().map(move |other| [one, other]));
    let mut pairs: Vec<_> = all.filter(|[one, other]| one.affinity(other).is_some()).collect();
    pairs.sort_by_key(|pair| Reverse(merit(pair)));
    let equals = pairs.iter().take_while(|pair| merit(pair) == merit(&pairs[0])).count();
    let Some(best) = spread(&pairs[..equals], lead.turn as usize) else { return pairs };
    pairs.retain(|&pair| pair != best);
    pairs.sort_by_key(|pair| Reverse((class(pair), is_rail(pair))));
    let classes = pairs.chunk_by(|one, other| class(one) == class(other));
    let mut rest: Vec<_> = classes.flat_map(|class| class.iter().enumerate()).collect();
    rest.sort_by_key(|&(place, _)| place);
    [best].into_iter().chain(rest.into_iter().map(|(_, &pair)| pair)).collect()
}

/// Hands out the pair whose ports are the least used, once for each turn up to this one.
fn spread<'a>(equals: &[Pair<'a>], turn: usize) -> Option<Pair<'a>> {
    let mut taken: Vec<Pair<'a>> = Vec::new();
    for _ in 0..=turn.checked_rem(equals.len())? {
        let uses = |pair: &Pair<'_>, end: usize| {
            taken.iter().filter(|other| other[end].is_beside(pair[end])).count()
        };
        taken.push(*equals.iter().min_by_key(|p| (uses(p, 0) + uses(p, 1), !is_rail(p)))?);
    }
    taken.pop()
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use super::*;
    use crate::values::{Distance, Speed};

    /// Each port is `CARD GIGABITS DISTANCE ADDRESS`, with `ib` for InfiniBand's address.
    fn rank(first_rank: u32, turn: u32, ports: &[&str]) -> Choices {
        let port = |text: &&str| {
            let words: Vec<_> = text.split(' ').collect();
            let address = words[3].replace("ib", "fe80::1").replace("v4", "::ffff");
            Port {
                card: words[0].into(),
                number: 1,
                ethernet: words[3] != "ib",
                gid_index: 0,
                gid: address.parse::<Ipv6Addr>().unwrap().octets(),
                lid: 0,
                mtu: 3,
                speed: Speed(words[1].parse::<u32>().unwrap() * 1000),
                distance: Distance::parse(words[2]).unwrap(),
            }
        };
        let ports = ports.iter().map(port).collect();
        Choices::from_bytes(&Choices { ports, turn, host: (4, Reverse(first_rank)) }.to_bytes())
            .unwrap()
    }

    /// The cards of each attempt, which both ends must agree on.
    fn tried(low: &Choices, high: &Choices) -> Vec<String> {
        let pairs = low.pairings(high, true);
        assert!(high.pairings(low, false).into_iter().map(|[a, b]| [b, a]).eq(pairs.clone()));
        pairs.iter().map(|[one, other]| format!("{}-{}", one.card, other.card)).collect()
    }

    #[test]
    fn speed_comes_before_distance_and_distance_before_the_rail() {
        let low = rank(0, 0, &["slow 25 PIX v4:10.0.0.1", "a 400 SYS ib", "b 400 PHB ib"]);
        let high = rank(4, 0, &["slow 25 PIX v4:10.0.0.2", "a 400 PXB ib", "b 400 SYS ib"]);
        assert_eq!(tried(&low, &high)[..3], ["b-a", "a-a", "slow-slow"]);
    }

    #[test]
    fn a_pair_is_as_fast_as_its_slower_port() {
        let low = rank(0, 0, &["a 400 PHB ib", "b 100 PHB v4:10.0.0.1"]);
        let high = rank(4, 0, &["a 40 PHB ib", "b 100 PHB v4:10.0.0.2"]);
        assert_eq!(tried(&low, &high), ["b-b", "a-a"]);
    }

    #[test]
    fn at_one_speed_a_common_subnet_comes_first_and_link_local_last() {
        let low = ["l 100 PIX fe80::1", "a 100 PIX v4:10.0.0.1", "b 100 SYS v4:10.1.0.1"];
        let high = rank(4, 0, &["l 100 PIX fe80::2", "a 100 PIX v4:10.1.0.2"]);
        assert_eq!(tried(&rank(0, 5, &low), &high), ["b-a", "a-a", "l-l"]);
        assert!(tried(&rank(0, 0, &low), &rank(4, 0, &["a 100 PIX ib"])).is_empty());
    }

    #[test]
    fn a_fast_link_local_port_beats_a_slow_routed_one() {
        for [one, other] in [["fe80::1", "fe80::2"], ["v4:169.254.3.1", "v4:169.254.77.2"]] {
            let low = rank(0, 0, &["e 10 PHB v4:10.0.0.1", &format!("tb 40 PHB {one}")]);
            let high = rank(4, 0, &["e 10 PHB v4:10.0.0.2", &format!("tb 40 PHB {other}")]);
            assert_eq!(tried(&low, &high), ["tb-tb", "e-e"]);
        }
    }

    #[test]
    fn ranks_spread_over_equal_cards_at_both_ends_whatever_their_names() {
        let ours = ["a 100 PHB ib", "b 100 PHB ib"];
        for (theirs, expected) in [
            (["b 100 PHB ib", "a 100 PHB ib"], ["a-a", "b-b", "a-a", "b-b"]),
            (["x 100 PHB ib", "y 100 PHB ib"], ["a-x", "b-y", "a-x", "b-y"]),
            (["b 100 PHB ib", "c 100 PHB ib"], ["b-b", "a-c", "b-b", "a-c"]),
        ] {
            let first = |turn| tried(&rank(0, turn, &ours), &rank(4, 0, &theirs)).remove(0);
            assert_eq!([0, 1, 2, 3].map(first), expected);
        }
    }

    #[test]
    fn the_host_with_more_ranks_leads() {
        let cards = ["a 100 PHB ib", "b 100 PHB ib"];
        let alone = Choices { host: (1, Reverse(0)), ..rank(0, 0, &cards) };
        let first = |turn| tried(&alone, &rank(1, turn, &cards)).remove(0);
        assert_eq!([0, 1].map(first), ["a-a", "b-b"]);
    }
}
