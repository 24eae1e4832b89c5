//! What editors and agents use: listings with lines, `FILE:LINE`, and Cargo's own selectors.
