import { render } from 'preact';
import { Playground } from './playground.tsx';

const main = document.querySelector('main') as HTMLElement;
main.replaceChildren();
render(<Playground />, main);
