import { colourClassOf, TAG_CLASSES } from '../tag-classes.ts';

/** A chip for each tag. A composed tag, such as `injective,pad`, is two of the first one's colour. */
export function TagChips({ tags }: { readonly tags: readonly string[] }) {
  const colours = new Map(tags.flatMap((tag) => tag.split(',').map((part) => [part, colourClassOf([tag])])));
  return (
    <span class="chips">
      {[...colours].map(([tag, colour]) => (
        <span key={tag} class={`chip colour${colour}`} title={TAG_CLASSES[colour].meaning}>
          {tag}
        </span>
      ))}
    </span>
  );
}

export function Legend() {
  return (
    <dl class="legend">
      <div>
        <dt>A node's colour is its tag:</dt>
        <dd class="chips">
          {TAG_CLASSES.map(({ title, meaning }, i) => (
            <span key={title} class={`chip colour${i}`} title={meaning}>
              {title}
            </span>
          ))}
        </dd>
      </div>
      <div>
        <dt>
          <span class="sample box" />A box
        </dt>
        <dd>is a kernel.</dd>
      </div>
      <div>
        <dt>
          <span class="sample line" />A red edge
        </dt>
        <dd>goes through memory. Click it to see why.</dd>
      </div>
    </dl>
  );
}
