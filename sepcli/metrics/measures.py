"""The names of the measures. Imports nothing, so that help texts can list them."""

IMPROVEMENTS = {
    "si_sdr": "si_sdr_improvement",
    "snr": "snr_gain",
    "sdr": "sdr_improvement",
    "sir": "sir_improvement",
    "stoi": "stoi_improvement",
    "pesq": "pesq_improvement",
}
"""The key of each measure's difference from the mixture's value. SAR has none: a mixture has no artefacts."""
BSS_EVAL = ("sdr", "sir", "sar")
DEFAULT_SIGNAL_MEASURES = ("si_sdr", "snr", *BSS_EVAL, "stoi")
SIGNAL_MEASURES = (*DEFAULT_SIGNAL_MEASURES, "pesq")
DEFAULT_MEASURES = (*DEFAULT_SIGNAL_MEASURES, "der")
MEASURES = (*SIGNAL_MEASURES, "der")
"""The values of `score --measures`."""

KEYWORD_KEYS = ("keyword_accuracy", "keyword_accuracy_best")
DER_COMPONENTS = {"der_miss": "miss_s", "der_false_alarm": "false_alarm_s", "der_confusion": "confusion_s"}
"""The key of each component's rate, and of its duration."""
DIARIZATION_KEYS = ("der", *DER_COMPONENTS, "speaker_count_accuracy")
ERROR_RATE_KEYS = ("word_error_rate", "der", *DER_COMPONENTS)
"""Lower is better."""
FRACTION_KEYS = (*KEYWORD_KEYS, "word_error_rate", *DIARIZATION_KEYS)
"""Stored as fractions, and displayed as percentages."""

TITLES = {
    "si_sdr": "SI-SDR",
    "si_sdr_improvement": "SI-SDRi",
    "snr": "SNR",
    "snr_gain": "SNR gain",
    "sdr": "SDR",
    "sdr_improvement": "SDRi",
    "sir": "SIR",
    "sir_improvement": "SIRi",
    "sar": "SAR",
    "stoi": "STOI",
    "stoi_improvement": "STOIi",
    "pesq": "PESQ",
    "pesq_improvement": "PESQi",
    "keyword_accuracy": "keywords %",
    "keyword_accuracy_best": "best of two %",
    "word_error_rate": "WER %",
    "der": "DER %",
    "der_miss": "miss %",
    "der_false_alarm": "false alarm %",
    "der_confusion": "confusion %",
    "speaker_count_accuracy": "speaker count %",
}
"""Every key of a summary, in display order, with its title in tables and plots."""
AVERAGED_KEYS = tuple(key for key in TITLES if key not in ("word_error_rate", *DIARIZATION_KEYS))
"""Stored for each source and averaged over sources. The other keys are pooled ratios."""
