"""Estimates the weights of a vision tower, which vLLM loads even if only text is sent."""

from dryserve.catalog.hf_config.keys import Keys


def vision_weights(whole: Keys, text_hidden: int) -> int:
    """A plain transformer over patches, then an MLP from merged patches to the text model."""
    tower = whole.section("vision_config")
    if tower is None:
        return 0
    hidden = tower.size("embed_dim", "vt_hidden_size", "hidden_size")
    layers = tower.size("num_hidden_layers", "vt_num_hidden_layers", "depth")
    width = tower.size("intermediate_size", "vt_intermediate_size", default=4 * hidden)
    gated = tower.text("hidden_act") == "silu" or tower.text("model_type") == "pixtral"
    merges = any(
        keys.first("spatial_merge_size", "merge_kernel_size", "pixel_shuffle_ratio")
        for keys in (whole, tower)
    )
    merged = 4 * hidden if merges else hidden  # Every tower that we have seen merges two by two.
    in_layer = hidden * (4 * hidden + (3 if gated else 2) * width)
    mergers = 1 + len(tower.layer_numbers("deepstack_visual_indexes") or ())
    return layers * in_layer + mergers * merged * (merged + text_hidden)
