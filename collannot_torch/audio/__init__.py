"""From files to their identities and to mono waveforms. Importable without torch."""
