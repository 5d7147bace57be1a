export default ({ te }) => ({
  name: 'example.Magnitude',
  attrs: { gain: 1 },
  define: (x, { gain }) => {
    const [batch, channels, height, width] = x.shape;
    const c = te.reduceAxis(channels, 'c');
    const length = (n, i, j) => te.sqrt(te.sum(x.at(n, c, i, j).mul(x.at(n, c, i, j)), c));
    return te.compute([batch, height, width], (n, i, j) => length(n, i, j).mul(gain));
  },
});
