// Hides the state from the providers in a few histories. It has dice of its own, so the others stay as they are.
import { Dice } from "./dice.js";
import type { History, Move } from "./moves.js";

const isUp = (move: Move): boolean => "run" in move && move.run === "up";

/** It matters most after a removal that may have failed, and where no note tells of that either. */
export function withUnreadableState(history: History): History {
  const dice = new Dice(history.seed + 0.23);
  const { moves } = history;
  const removal = moves.findIndex((move) => "edit" in move && move.edit === "remove");
  const [, next] = moves.flatMap((move, index) => (index > removal && isUp(move) ? index : []));
  if (removal < 0 || next === undefined || !dice.percent(3)) return history;
  return { ...history, moves: moves.toSpliced(next, 0, { fault: "notes-lost" }, { fault: "state-unreadable" }) };
}
