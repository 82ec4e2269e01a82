"""From files to mono waveforms at `SAMPLE_RATE`. Importable without torch."""
