//! The code of `docs/other-libraries.md` and `docs/video.md`, with a module for each section.
//! Build it with `scripts/check-beside`.

include!(concat!(env!("OUT_DIR"), "/page.rs"));
