//! The program as a Unix process, and hosts that run short of something.
