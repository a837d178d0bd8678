//! The table of operations. The argument checks read it, and `make generate` writes each language's
//! wrappers from it.

mod row;

pub use row::{Argument, InPlace, Length, Role, Row, Wording};

use crate::kinds::named_enum;
use {Argument::*, InPlace::*, Length::*, Role::*};

/// Each entry is a doc line, a code and a name, a [`Row`], and the doc as C and Go word it.
macro_rules! operations {
    ($($(#[doc = $doc:literal])+ $variant:ident = $code:literal $name:literal,
        $row:expr, c: $c:literal, go: $go:literal;)*) => {
        named_enum! {
            /// What a call does.
            Operation { $($(#[doc = $doc])+ $variant = $code $name,)* }
        }

        const ROWS: &[Row] = &[$($row),*];
        $(const _: () = assert!(Operation::ALL[$code] as u8 == $code, "a code is its row's place");)*

        impl Operation {
            #[doc(hidden)]
            pub const fn wording(self) -> Wording {
                match self { $(Self::$variant => Wording { doc: concat!($($doc),+), c: $c, go: $go },)* }
            }
        }
    };
}

operations! {
    /// Every rank gets the reduction of all inputs.
    AllReduce = 0 "all_reduce",
    Row::new(&[Buffer(Input, One), Buffer(Output, One), Reduction], Whole),
    c: "Every rank gets the reduction of all inputs. Unless a call says otherwise, it is in place \
        when `input` equals `output`.",
    go: "gives every rank the reduction of all inputs.";

    /// Like `all_reduce`, and each rank combines the rounded result with its own bias.
    AllReduceBias = 1 "all_reduce_bias",
    Row::new(&[Buffer(Input, One), Buffer(Bias, One), Buffer(Output, One), Reduction], Whole),
    c: "An all-reduce, whose rounded result each rank then combines with its own `bias`.",
    go: "is like [AllReduce], and each rank combines the rounded result with its own bias.";

    /// Every rank gets all inputs, in rank order.
    AllGather = 2 "all_gather",
    Row::new(&[Buffer(Input, One), Buffer(Output, PerRank)], InputIsOwnPart),
    c: "`output` gets `count` elements from each rank. In place, `input` is this rank's part of it.",
    go: "gives every rank all inputs, in rank order.";

    /// Each rank gets its part of the reduction of all inputs.
    ReduceScatter = 3 "reduce_scatter",
    Row::new(&[Buffer(Input, PerRank), Buffer(Output, One), Reduction], OutputIsOwnPart),
    c: "`input` has `count` elements for each rank, which gets their reduction. In place, `output` \
        is this rank's part of it.",
    go: "gives each rank its part of the reduction of all inputs.";

    /// Every rank gets the root's input. The others' inputs are not looked at.
    Broadcast = 4 "broadcast",
    Row::new(&[Buffer(Input, OneAtRoot), Buffer(Output, One), Root], Whole),
    c: "Every rank gets the root's input. On other ranks `input` may be NULL.",
    go: "gives every rank the root's input.";

    /// The root gets the reduction of all inputs. The others' outputs are not touched.
    Reduce = 5 "reduce",
    Row::new(&[Buffer(Input, One), Buffer(Output, OneAtRoot), Reduction, Root], Whole),
    c: "The root gets the reduction of all inputs. On other ranks `output` may be NULL.",
    go: "gives the root the reduction of all inputs.";

    /// Part `p` of rank `r`'s input becomes part `r` of rank `p`'s output.
    AllToAll = 6 "all_to_all",
    Row::new(&[Buffer(Input, PerRank), Buffer(Output, PerRank)], Whole),
    c: "Both buffers have `count` elements for each rank. Rank r gets part r of every input.",
    go: "makes part p of rank r's input part r of rank p's output.";

    /// Like `all_to_all`, with parts of any length and place.
    AllToAllV = 7 "all_to_all_v",
    Row::new(&[Buffer(Input, Listed), Buffer(Output, Listed)], AsTransfers),
    c: "An all-to-all with a count and an offset, in elements, for each rank on each side. A part \
        that is sent and one that is received must lie in the same range, or apart.",
    go: "is like [AllToAll], with parts of any length and place.";

    /// The root gets all inputs, in rank order. The others' outputs are not touched.
    Gather = 8 "gather",
    Row::new(&[Buffer(Input, One), Buffer(Output, PerRankAtRoot), Root], InputIsOwnPart),
    c: "An all-gather for the root alone. On other ranks `output` may be NULL.",
    go: "gives the root all inputs, in rank order.";

    /// Each rank gets its part of the root's input. The others' inputs are not looked at.
    Scatter = 9 "scatter",
    Row::new(&[Buffer(Input, PerRankAtRoot), Buffer(Output, One), Root], OutputIsOwnPart),
    c: "Each rank gets its `count` elements of the root's input. On other ranks `input` may be \
        NULL. In place, `output` is the root's part of `input`.",
    go: "gives each rank its part of the root's input.";

    /// Pairs with the peer's next receive from this rank, and may wait for it.
    Send = 10 "send",
    Row::new(&[Buffer(Input, One), Peer], AsTransfers),
    c: "Pairs with the peer's next receive from this rank. Group calls that wait for each other. \
        In a group, its range must be the same as a receive's, or apart from it.",
    go: "pairs with the peer's next receive from this rank, and may wait for it.";

    /// Pairs with the peer's next send to this rank, which has the same type and length.
    Recv = 11 "recv",
    Row::new(&[Buffer(Output, One), Peer], AsTransfers),
    c: "Pairs with the peer's next send to this rank.",
    go: "pairs with the peer's next send to this rank, which has the same type and length.";

    /// No rank's stream gets past this before every rank's has reached it.
    Barrier = 12 "barrier",
    Row::new(&[], Whole),
    c: "The stream goes on once every rank has reached this call.",
    go: "holds each rank's stream until every rank's has reached it.";

    /// Each rank gets the sum of the inputs of the ranks up to and including itself.
    Scan = 13 "scan",
    Row::new(&[Buffer(Input, One), Buffer(Output, One)], Whole).scanning(),
    c: "Rank r gets the sum of the inputs of ranks 0 to r.",
    go: "gives each rank the sum of the inputs of the ranks up to and including itself.";

    /// Each rank gets the sum of the inputs of the ranks below it, and rank 0 zeros.
    ExclusiveScan = 14 "exclusive_scan",
    Row::new(&[Buffer(Input, One), Buffer(Output, One)], Whole).scanning(),
    c: "Rank r gets the sum of the inputs of the ranks below r. Rank 0 gets zeros.",
    go: "gives each rank the sum of the inputs of the ranks below it, and rank 0 zeros.";

    /// Sums the inputs, adds that to the residual, and gives each rank the RMS norm of every row.
    AllReduceNorm = 15 "all_reduce_norm",
    Row::new(&[Buffer(Input, One), Buffer(Residual, OneIfGiven), Buffer(Output, One), Norm], Whole),
    c: "Sums the inputs, adds that to `residual`, and writes the RMS norm of each row to `output`. \
        `residual` may be NULL. The type is f16, bf16 or f32, and `width` is 1 to 32768.",
    go: "sums the inputs, adds that to the residual, and gives each rank the RMS norm of every \
        row. The residual may be nil.";

    /// Like `all_gather`, with parts of any length and place.
    AllGatherV = 16 "all_gather_v",
    Row::new(&[Buffer(Input, OwnPart), Buffer(Output, Listed)], InputIsOwnPart),
    c: "An all-gather with a count and an offset in `output`, in elements, for each rank. `input` \
        has this rank's count, and in place it is this rank's part of `output`.",
    go: "is like [AllGather], with parts of any length and place.";

    /// Like `reduce_scatter`, with parts of any length and place.
    ReduceScatterV = 17 "reduce_scatter_v",
    Row::new(&[Buffer(Input, Listed), Buffer(Output, OwnPart), Reduction], OutputIsOwnPart),
    c: "A reduce-scatter with a count and an offset in `input`, in elements, for each rank. \
        `output` has this rank's count, and in place it is this rank's part of `input`.",
    go: "is like [ReduceScatter], with parts of any length and place.";

    /// Sends each token's row once to every rank that has any of its experts. The output has room
    /// for the capacity of all ranks, and gets the rows in the order of rank and token.
    Dispatch = 18 "dispatch",
    Row::new(&[Buffer(Input, One), Buffer(Output, Routed), Routing], Apart).dispatching(),
    c: "Sends each of the `rows` of `input` once to every rank that has any of its experts. \
        `output` has room for ranks x capacity rows, and gets them in the order of rank and token.",
    go: "sends each token's row once to every rank that has any of its experts. The output has \
        room for the capacity of all ranks, and gets the rows in the order of rank and token.";

    /// Sends the rows of a `dispatch` back, and gives each token the sum of its own in rank order.
    Combine = 19 "combine",
    Row::new(&[Buffer(Input, Routed), Buffer(Output, One), Routing], Apart),
    c: "Sends the rows of `input`, which lie as a dispatch left them, back to their tokens. Each \
        of the `rows` of `output` gets the sum of its own. The type is f16, bf16 or f32.",
    go: "sends the rows of a [Dispatch] back, and gives each token the sum of its own in rank order.";
}

impl Operation {
    #[doc(hidden)]
    #[inline]
    pub const fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// Whether the operation has an operator.
    #[inline]
    pub const fn reduces(self) -> bool {
        self.row().reduces
    }

    /// Whether the operation has a root.
    #[inline]
    pub const fn is_rooted(self) -> bool {
        self.row().has_root
    }

    /// How many times `count` elements this rank's input and output hold.
    #[inline]
    pub const fn extents(self, ranks: u32, is_root: bool) -> (u32, u32) {
        let row = self.row();
        (row.length(Input).extent(ranks, is_root), row.length(Output).extent(ranks, is_root))
    }
}
