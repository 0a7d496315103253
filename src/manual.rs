//! Has rustdoc compile the code in the README and the manual. `scripts/check-package` runs the README's.

macro_rules! pages {
    ($($name:ident = $path:literal;)*) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme = "../README.md";
    start = "../docs/start.md";
    compute = "../docs/compute.md";
    channel = "../docs/channel.md";
    rendering = "../docs/rendering.md";
    video = "../docs/video.md";
    processes = "../docs/processes.md";
    tensors = "../docs/tensors.md";
    troubleshooting = "../docs/troubleshooting.md";
}
