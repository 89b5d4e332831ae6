// What the gateway last said. `layout` changes with its config, `state` every second.

export const gateway = { layout: null, state: null };

export function pointOf(name) {
  const index = gateway.layout.points.findIndex((point) => point.name === name);
  return index < 0 ? null : { ...gateway.layout.points[index], ...gateway.state.points[index] };
}

// The catalogue lists the most urgent kinds first. A severity is also a class of the style sheet.
export const toneOf = (kinds) =>
  Object.entries(gateway.layout.kinds).find(([kind]) => kinds.includes(kind))?.[1].severity ?? "";

export const titleOf = (kind) => gateway.layout.kinds[kind].title;

export const kindOfLimit = (limit) =>
  Object.keys(gateway.layout.kinds).find((kind) => gateway.layout.kinds[kind].limit === limit);
