"""How the ready-made models are built. `evidence.yaml` says what each label rests on."""
