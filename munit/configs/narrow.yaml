# Photographs of 48 to 64 px, in minutes on a CPU.
max_iter: 1500
snapshot_save_iter: 500
batch_size: 4
lr: 0.001
lr_policy: cosine
shared_generator: true
pixel_range: "[-1, 1]"

gan_w: 1
recon_x_w: 10
recon_s_w: 0.3
recon_c_w: 0.3
style_swap_w: 1
style_prior_w: 1
edge_w: 3

gen: {dim: 16, mlp_dim: 64, style_dim: 8, n_downsample: 2, n_res: 1, pad_type: reflect}
dis: {dim: 16, n_layer: 3, num_scales: 2, pad_type: reflect}
