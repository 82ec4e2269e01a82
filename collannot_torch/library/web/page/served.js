// The page of `collannot serve`.

import { address } from "./address.js";
import { App } from "./app.js";
import { byId } from "./elements.js";
import { correctSongs } from "./teaching/editor.js";
import { FilesView, showJobs } from "./teaching/files.js";
import { DoubtsView, DuplicatesView } from "./teaching/findings.js";
import { Timeline, explain } from "./teaching/insight.js";
import { ReviewView } from "./teaching/review.js";
import { library } from "./teaching/server.js";

const app = new App(library, { correct: (ids) => correctSongs(ids, app.player), explain });
app.views
  .set("review", new ReviewView(app.player))
  .set("doubts", new DoubtsView(app.player))
  .set("duplicates", new DuplicatesView(app.player))
  .set("files", new FilesView(app.browsing));
new Timeline(app.player);
byId("heading").after(byId("views"));
library.addEventListener("jobs", showJobs);

await library.open();
app.start();
library.addEventListener("change", async () => {
  await app.browsing.follow();
  app.views.get(address.view).refresh?.();
});
