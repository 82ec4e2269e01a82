# Duan, Lu and Zhang 2008, Table 1: 50 labels in 10 categories.
genre:
  labels: [Blues, Country, Electronica, Folk, Funk, Gospel, HardRock, Jazz, Pop, Punk, Rap, R&B, RockRoll, SoftRock]
  count: [1, 2]
instrument:
  labels: [AcousticGuitar, AcousticPiano, Bass, Drum, ElectricGuitar, ElectricPiano, Harmonica, Horn, Organ,
           Percussion, Sax, String]
  count: [1, 5]
texture:
  labels: [Acoustic, Electric, Synthetic]
  count: [1, 2]
vocal:
  labels: [Group, Male, Female, "No"]
  count: [1, 2]
affective:
  labels: [Positive, Neutral, Negative]
  count: 1
arousal:
  labels: [Strong, Middle, Weak]
  count: 1
rhythm:
  labels: [Strong, Middle, Weak]
  count: 1
tempo:
  labels: [Fast, Moderato, Slow]
  count: 1
tonality:
  labels: [Major, Mixed, Minor]
  count: 1
production:
  labels: [Studio, Live]
  count: 1
