// The page of `collannot report`.

import { App } from "./app.js";
import { byId } from "./elements.js";
import { EmbeddedLibrary } from "./report/embedded.js";

const contents = JSON.parse(byId("contents").textContent);
document.title = byId("title").textContent = contents.title;
new App(new EmbeddedLibrary(contents)).start();
