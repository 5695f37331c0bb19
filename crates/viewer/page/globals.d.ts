// The types that all of the page's modules share.

type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** An element as it should be. */
interface View {
  tag: string;
  props: Props;
  children: (View | string)[];
}
type Props = Record<string, string | number | boolean | null | undefined | ((event: any) => void)>;
type Child = View | string | null | undefined | false | Child[];

/** What the address names. */
interface Address {
  /** Empty for the home page. */
  run: string;
  /** `changes`, `forks`, `coverage`, or how a step is named: `step`, `exchange`, `hit` or `latest`. */
  part: string;
  number: string;
  pane: string;
  q: string;
  file: string;
  view: string;
}

/** A range of a text, with the classes that it is drawn with. */
type Stretch = [start: number, end: number, classes: string];
