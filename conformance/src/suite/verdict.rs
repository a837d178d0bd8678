//! How a case ended, and the line that carries that from a rank to the supervisor.

/// From the best to the worst. A case gets the worst of its ranks and libraries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Every library gave the oracle's bits, NaN payloads aside.
    #[default]
    Identical,
    /// A library that folds in its own order, or compresses, stayed within the bound.
    Bounded,
    /// Its order may overflow where another does not, and its result differs there.
    Overflowed,
    /// The library lacks the function.
    Skipped,
    /// Memory or a result code was wrong.
    Failed,
    /// A call failed, crashed or hung, so the ranks had to be started again.
    Broke,
    /// Given up, because cases like it kept breaking.
    NotRun,
}

impl Verdict {
    pub const ALL: [Self; 7] = [
        Self::Identical,
        Self::Bounded,
        Self::Overflowed,
        Self::Skipped,
        Self::Failed,
        Self::Broke,
        Self::NotRun,
    ];

    pub fn name(self) -> &'static str {
        ["identical", "bounded", "overflowed", "skipped", "failed", "broke", "not run"]
            [self as usize]
    }
}

/// The end of one case on one rank, or on all of them once merged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub verdict: Verdict,
    /// The library's worst error against `f64`.
    pub error: f64,
    /// The same for the reference, if it ran.
    pub reference_error: Option<f64>,
    /// Of an output that every rank must agree on, where the oracle alone does not show that.
    pub digest: Option<u64>,
    pub seconds: f64,
    pub message: String,
}

impl Outcome {
    pub fn new(verdict: Verdict, message: impl Into<String>) -> Self {
        Self { verdict, message: message.into(), ..Self::default() }
    }

    /// Takes in another rank's outcome.
    pub fn merge(&mut self, other: Self) {
        if other.verdict > self.verdict {
            (self.verdict, self.message) = (other.verdict, other.message);
        }
        let disagree = self.digest.zip(other.digest).is_some_and(|(ours, theirs)| ours != theirs);
        if disagree && self.verdict < Verdict::Failed {
            self.verdict = Verdict::Failed;
            self.message = "the ranks' results differ from each other".into();
        }
        self.error = self.error.max(other.error);
        self.seconds = self.seconds.max(other.seconds);
        self.digest = self.digest.or(other.digest);
        let errors = self.reference_error.into_iter().chain(other.reference_error);
        self.reference_error = errors.reduce(f64::max);
    }

    pub fn to_line(&self) -> String {
        let Self { verdict, error, seconds, .. } = self;
        let reference = self.reference_error.map_or("-".into(), |error| error.to_string());
        let digest = self.digest.map_or("-".into(), |digest| digest.to_string());
        let message = self.message.replace(char::is_control, " ");
        format!("{} {error} {reference} {digest} {seconds} {message}", *verdict as u8)
    }

    pub fn from_line(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        Some(Self {
            verdict: *Verdict::ALL.get(fields.next()?.parse::<usize>().ok()?)?,
            error: fields.next()?.parse().ok()?,
            reference_error: fields.next()?.parse().ok(),
            digest: fields.next()?.parse().ok(),
            seconds: fields.next()?.parse().ok()?,
            message: fields.next()?.into(),
        })
    }
}
