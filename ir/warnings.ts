let report = (message: string): void => console.warn(`topi-ts: ${message}`);

/** Tells the user of something that is legal but probably not meant. */
export function warn(message: string): void {
  report(message);
}

/** Runs the synchronous `action`, handing its warnings to `listener` instead of the console. */
export function onWarning<T>(listener: (message: string) => void, action: () => T): T {
  const outer = report;
  report = listener;
  try {
    return action();
  } finally {
    report = outer;
  }
}
