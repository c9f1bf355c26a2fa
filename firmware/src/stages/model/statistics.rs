//! How close a quantised model's outputs are to the float model's.

/// The mean and variance of a stream of numbers, by Welford's method.
#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, value: f64) {
        let before = value - self.mean;
        self.count += 1.0;
        self.mean += before / self.count;
        self.squares += before * (value - self.mean);
    }

    fn variance(&self) -> f64 {
        self.squares / self.count
    }

    fn norm(&self) -> f64 {
        libm::sqrt(self.squares + self.count * self.mean * self.mean)
    }
}

/// Takes outputs in pairs with their reference.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Agreement {
    output: Moments,
    reference: Moments,
    error: Moments,
    products: f64,
    largest_error: f64,
}

impl Agreement {
    /// Takes one more pair.
    pub(crate) fn add(&mut self, output: f64, reference: f64) {
        self.output.add(output);
        self.reference.add(reference);
        self.error.add(output - reference);
        self.products += output * reference;
        self.largest_error = self.largest_error.max((output - reference).abs());
    }

    /// The cosine similarity, which is NaN if either side is all zeros.
    pub(crate) fn cosine(&self) -> f64 {
        self.products / (self.output.norm() * self.reference.norm())
    }

    /// The largest difference of a pair.
    pub(crate) fn largest_error(&self) -> f64 {
        self.largest_error
    }

    /// Each figure with its name.
    pub(crate) fn figures(&self) -> [(&'static str, f64); 8] {
        [
            ("cosine", self.cosine()),
            ("max_abs_error", self.largest_error),
            ("error_mean", self.error.mean),
            ("error_variance", self.error.variance()),
            ("output_mean", self.output.mean),
            ("output_variance", self.output.variance()),
            ("reference_mean", self.reference.mean),
            ("reference_variance", self.reference.variance()),
        ]
    }
}

/// The class that scores choose: the first of the highest. A lone score is the probability of class 1.
pub(crate) fn top(classes: usize, score: impl Fn(usize) -> f64) -> usize {
    match classes {
        1 => usize::from(score(0) > 0.5),
        _ => (1..classes).fold(0, |best, next| if score(next) > score(best) { next } else { best }),
    }
}
