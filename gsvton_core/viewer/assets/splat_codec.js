// Decodes the chunks of splat_codec.py, which describes the format.

import { ExtSplats, utils } from "@sparkjsdev/spark";

const DIRECTIONAL_COEFFICIENT_COUNT = 3; // of degree 1

/** Returns one Float32Array per column of the decompressed chunk `bytes`. */
export function decodeColumns(bytes) {
  let offset = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const { count, columns } = JSON.parse(new TextDecoder().decode(bytes.subarray(4, offset)));
  return columns.map(({ step, order, planeCount }) => {
    const codes = new Int32Array(count);
    for (let plane = 0; plane < planeCount; plane++, offset += count) {
      for (let row = 0; row < count; row++) codes[row] |= bytes[offset + row] << (8 * plane);
    }
    for (let row = 0; row < count; row++) codes[row] = (codes[row] >>> 1) ^ -(codes[row] & 1);
    for (let pass = 0; pass < order; pass++) {
      for (let row = 1; row < count; row++) codes[row] += codes[row - 1];
    }
    const values = new Float32Array(count);
    for (let row = 0; row < count; row++) values[row] = codes[row] * step;
    return values;
  });
}

/** Returns Spark's splats for `columns`, without the rows whose bit is set in `removedBits`. */
export function createSplats(columns, removedBits = null) {
  const [x, y, z, logScaleX, logScaleY, logScaleZ, rx, ry, rz, opacities, ...colours] = columns;
  const wordCount = 4 * utils.getTextureSize(Math.max(x.length, 1)).maxSplats;
  const extArrays = [new Uint32Array(wordCount), new Uint32Array(wordCount)];
  const sh1 = colours.length > 3 ? new Uint32Array(wordCount) : undefined;
  const rgb = new Float32Array(3 * (1 + DIRECTIONAL_COEFFICIENT_COUNT));
  const directional = rgb.subarray(3);
  let count = 0;
  for (let row = 0; row < x.length; row++) {
    if (removedBits && (removedBits[row >> 3] >> (row & 7)) & 1) continue;
    for (let index = 0; index < colours.length; index += 3) {
      const luma = colours[index][row];
      const orange = colours[index + 1][row];
      const green = colours[index + 2][row];
      rgb[index] = luma + orange - green;
      rgb[index + 1] = luma + green;
      rgb[index + 2] = luma - orange - green;
    }
    // Spark normalises the quaternion of these modified Rodrigues parameters.
    const w = (1 - rx[row] ** 2 - ry[row] ** 2 - rz[row] ** 2) / 2;
    utils.encodeExtSplat(
      extArrays, count, x[row], y[row], z[row],
      Math.exp(logScaleX[row]), Math.exp(logScaleY[row]), Math.exp(logScaleZ[row]),
      rx[row], ry[row], rz[row], w, opacities[row], rgb[0], rgb[1], rgb[2],
    );
    if (sh1) utils.encodeExtSh1Rgb(sh1, count, directional);
    count++;
  }
  return new ExtSplats({ extArrays, numSplats: count, extra: { sh1 } });
}
