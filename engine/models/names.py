"""How models appear in a workflow that has not run: file names, and their own stock nodes."""

# The class in comfy.supported_models that a file's name suggests. The first match counts.
FILE_NAMES = {
    r"wan.*vace|vace.*wan": "WAN21_Vace",
    r"wan.*animate": "WAN22_Animate",
    r"humo": "WAN21_HuMo",
    r"wan.*[^.\d]5b": "WAN22_T2V",
    r"wan": "WAN21_T2V",
    r"hunyuan.?video.?1\.?5": "HunyuanVideo15",
    r"hunyuan": "HunyuanVideo",
    r"ltx-?2(?!b)": "LTXAV",
    r"ltx": "LTXV",
    r"mochi": "GenmoMochi",
    r"kandinsky": "Kandinsky5",
}
USUAL_MODEL = "WAN21_T2V"
PROMPT_NODES = ("LTXVConditioning",)
SCHEDULE_NODES = ("LTXVScheduler",)
PIXELS_PER_LATENT = {"EmptyLTXVLatentVideo": 32}  # the latents whose size a scheduler reads
