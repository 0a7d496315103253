//! The rules that every frame follows, in a channel and between processes alike.

mod arrival;
mod contents;
mod ending;
mod transports;
mod window;
