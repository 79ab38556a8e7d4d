"""Text formats: RTTM, TextGrid, HTK, CTM, JSGF, lexicons and CSV."""
