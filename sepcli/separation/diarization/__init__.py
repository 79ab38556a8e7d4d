"""Recordings in which people mostly take turns, so that the recording itself is the enrolment."""
