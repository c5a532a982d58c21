// What survives a reload of the tab, such as drafts. Each user has their own.

export class TabStorage {
  constructor(private readonly prefix: string) {}

  get(name: string): string {
    return storage()?.getItem(`${this.prefix} ${name}`) ?? "";
  }

  set(name: string, value: string): void {
    if (value) storage()?.setItem(`${this.prefix} ${name}`, value);
    else storage()?.removeItem(`${this.prefix} ${name}`);
  }
}

/** A browser may deny storage to a page in a frame. */
function storage(): Storage | undefined {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}
