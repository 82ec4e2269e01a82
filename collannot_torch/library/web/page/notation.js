// How numbers, times and keys are written.

export const percent = (share) => `${Math.round(100 * share)}%`;
export const numeral = new Intl.NumberFormat("en").format;
export const counted = (count, noun) => `${numeral(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The library's messages begin in lower case, to follow a colon. */
export const sentence = (text) =>
  text.replace(/^(\p{Ll})(?=\p{L}* )/u, (first) => first.toUpperCase()).replace(/(?<![.?])$/, ".");

export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(rest)}`;
}

const TONICS = { major: "C G D A E B F# Db Ab Eb Bb F", minor: "A E B F# C# G# Eb Bb F C G D" };

/** The major keys around the circle of fifths, and then their relative minors. */
export const KEYS = Object.entries(TONICS).flatMap(([mode, tonics]) =>
  tonics.split(" ").map((tonic, fifths) => {
    const [note, isMinor] = [tonic.replace("#", "♯").replace("b", "♭"), mode === "minor"];
    const camelot = `${((fifths + 7) % 12) + 1}${isMinor ? "A" : "B"}`;
    const captions = { caption: `${note} ${mode}`, short: isMinor ? `${note}m` : note };
    return {
      name: `${tonic} ${mode}`,
      place: fifths + 12 * isMinor,
      fifths,
      isMinor,
      camelot,
      term: `key:${camelot}`,
      ...captions,
    };
  }),
);

/** The tempo, key and length of a song, as far as it has them. */
export const factsOf = (song) =>
  [
    song.bpm && `${Math.round(song.bpm)} BPM`,
    song.key && `${song.key.caption} (${song.key.camelot})`,
    clock(Math.round(song.duration)),
  ].filter(Boolean);
