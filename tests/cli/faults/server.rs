//! What the server shows, and what it costs to ask.
