use std::{fmt, time::Duration};

pub(crate) const ROUNDS: usize = 5;
pub(crate) const ROUND: Duration = Duration::from_secs(4);

/// Repeated measurements of one thing. It prints as their median and range.
pub(crate) struct Samples(Vec<f64>);

impl Samples {
    pub(crate) fn quantile(&self, share: f64) -> f64 {
        self.0[((self.0.len() - 1) as f64 * share).round() as usize]
    }

    pub(crate) fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut sorted = Vec::from_iter(samples);
        sorted.sort_by(f64::total_cmp);
        Self(sorted)
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([low, median, high], digits) =
            ([0.0, 0.5, 1.0].map(|share| self.quantile(share)), f.precision().unwrap_or(0));
        write!(f, "{median:.digits$} ({low:.digits$}–{high:.digits$})")
    }
}

pub(crate) fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// Measures each side in turn, so that all meet the same machine. One measurement may give several figures.
pub(crate) fn in_turn<const SIDES: usize, const FIGURES: usize>(
    rounds: usize,
    mut measure: impl FnMut(usize) -> [f64; FIGURES],
) -> [[Samples; SIDES]; FIGURES] {
    let rounds = Vec::from_iter((0..rounds).map(|_| std::array::from_fn::<_, SIDES, _>(&mut measure)));
    std::array::from_fn(|figure| {
        std::array::from_fn(|side| rounds.iter().map(|round| round[side][figure]).collect())
    })
}

/// What Ambit's median must be, as a multiple of the peer's.
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    pub(crate) fn print_heading(peer: &str) {
        println!("| | Ambit | {peer} | Ratio | Target |\n|---|---|---|---|---|");
    }

    pub(crate) fn report(self, what: &str, digits: usize, [own, peer]: [&Samples; 2]) -> bool {
        let ratio = own.median() / peer.median();
        let (sign, bound, is_met) = match self {
            Self::AtLeast(bound) => ('≥', bound, ratio >= bound),
            Self::AtMost(bound) => ('≤', bound, ratio <= bound),
        };
        let verdict = if is_met { "met" } else { "**missed**" };
        println!("| {what} | {own:.digits$} | {peer:.digits$} | {ratio:.2} | {sign} {bound:.2}, {verdict} |");
        is_met
    }
}
