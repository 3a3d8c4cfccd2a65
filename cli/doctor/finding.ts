export interface Finding {
  /** A note is something that could not be checked, or that is normal for now. */
  readonly level: "ok" | "note" | "fault";
  readonly subject: string;
  readonly text: string;
}

export const ok = (subject: string, text: string): Finding => ({ level: "ok", subject, text });
export const note = (subject: string, text: string): Finding => ({ level: "note", subject, text });
export const fault = (subject: string, text: string, fix: string): Finding => ({
  level: "fault",
  subject,
  text: `${text}; ${fix}`,
});
