/** What the rules know about the engine. */
export interface Machine {
  /** The `float32` lanes of one register. */
  readonly lanes: number;
}
