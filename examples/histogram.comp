#version 450
// Counts pixels by brightness, first within each workgroup.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Image { uint pixels[]; };
layout(binding = 1) buffer Histogram { uint totals[64]; };
shared uint counts[64];

void main() {
    uint lane = gl_LocalInvocationIndex;
    counts[lane] = 0;
    barrier();
    uint pixel = pixels[gl_GlobalInvocationID.x];
    uint sum = bitfieldExtract(pixel, 0, 8) + 2 * bitfieldExtract(pixel, 8, 8) + bitfieldExtract(pixel, 16, 8);
    atomicAdd(counts[sum / 16], 1);
    barrier();
    atomicAdd(totals[lane], counts[lane]);
}
