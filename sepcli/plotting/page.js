"use strict";
// Times are seconds from the start of a section's audio. Only the axis labels add the excerpt's offset.
const REVIEW_LEAD_IN_S = 1;
const INITIAL_VISIBLE_S = 300;
const MIN_VISIBLE_S = 5;
const MIN_TICK_SPACING_PX = 70;
const TICK_STEPS_S = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];

function formatTime(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const prefix = hours ? `${hours}:${String(minutes % 60).padStart(2, "0")}` : minutes;
  return `${prefix}:${seconds % 60 < 10 ? "0" : ""}${seconds % 60}`;
}

/** The audio elements of one result, of which one is visible. Switching keeps the time and the play state. */
class Player {
  constructor(section) {
    this.elements = [...section.querySelectorAll("audio")];
    this.active = this.elements[0];
    this.active.currentTime = Number(section.dataset.initialTime);
    this.selectSignal(0);
    section.querySelector(".switch").addEventListener("change", (event) => this.selectSignal(event.target.value));
  }

  selectSignal(index) {
    const { currentTime, paused, playbackRate, volume, muted } = this.active;
    this.active.pause();
    this.active = this.elements[index];
    Object.assign(this.active, { preload: "metadata", currentTime, playbackRate, volume, muted });
    for (const element of this.elements) element.parentElement.hidden = element !== this.active;
    if (!paused) this.play();
  }

  play(time) {
    if (time !== undefined) this.active.currentTime = Math.max(0, time);
    this.active.play().catch((error) => {
      if (error.name !== "AbortError") throw error; // a second switch interrupts the first one's request
    });
  }
}

class Timeline {
  constructor(section, player) {
    this.player = player;
    this.offset = Number(section.dataset.start);
    this.duration = Number(section.dataset.duration);
    for (const name of ["viewport", "content", "ticks", "playhead"]) this[name] = section.querySelector(`.${name}`);
    this.content.addEventListener("click", (event) => {
      const { left, width } = this.content.getBoundingClientRect();
      player.play(((event.clientX - left) / width) * this.duration);
    });
    for (const button of section.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => this.setZoom(this.zoom * button.dataset.zoom));
    }
    for (const button of section.querySelectorAll("[data-time]")) {
      button.addEventListener("click", () => player.play(button.dataset.time - REVIEW_LEAD_IN_S));
    }
    for (const element of player.elements) {
      element.addEventListener("timeupdate", () => this.updatePlayhead(false));
      element.addEventListener("seeking", () => this.updatePlayhead(true));
    }
    this.viewport.addEventListener("scroll", () => this.drawTicks());
    window.addEventListener("resize", () => this.drawTicks());
    this.setZoom(this.duration / INITIAL_VISIBLE_S);
  }

  setZoom(zoom) {
    this.zoom = Math.max(1, Math.min(zoom, this.duration / MIN_VISIBLE_S));
    this.content.style.width = `${100 * this.zoom}%`;
    this.updatePlayhead(true);
    this.drawTicks();
  }

  isPlayheadVisible() {
    const x = this.playhead.offsetLeft - this.viewport.scrollLeft;
    return x >= 0 && x <= this.viewport.clientWidth;
  }

  /** Playback scrolls the view only if the playhead was in it, so that the user can scroll elsewhere. */
  updatePlayhead(forceScroll) {
    const shouldScroll = forceScroll || this.isPlayheadVisible();
    this.playhead.style.left = `${(100 * this.player.active.currentTime) / this.duration}%`;
    if (shouldScroll && !this.isPlayheadVisible()) {
      this.viewport.scrollLeft = this.playhead.offsetLeft - this.viewport.clientWidth / 4;
    }
  }

  drawTicks() {
    const secondsPerPixel = this.duration / Math.max(1, this.content.clientWidth);
    const step = TICK_STEPS_S.find((step) => step >= MIN_TICK_SPACING_PX * secondsPerPixel) ?? TICK_STEPS_S.at(-1);
    const first = this.offset + this.viewport.scrollLeft * secondsPerPixel;
    const last = first + this.viewport.clientWidth * secondsPerPixel;
    this.ticks.replaceChildren();
    for (let time = Math.ceil(first / step) * step; time < last; time += step) {
      const tick = this.ticks.appendChild(document.createElement("span"));
      tick.textContent = formatTime(time);
      tick.style.left = `${(100 * (time - this.offset)) / this.duration}%`;
    }
  }
}

document.body.classList.add("interactive");
for (const section of document.querySelectorAll("section")) {
  const player = new Player(section);
  if (section.querySelector(".timeline")) new Timeline(section, player);
}
document.addEventListener(
  "play",
  (event) => {
    if (event.target.paused) return;
    for (const element of document.querySelectorAll("audio")) if (element !== event.target) element.pause();
  },
  true,
);
