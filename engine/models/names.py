"""How models appear in a workflow that has not run: file names, and their own stock nodes."""

MODEL_FOLDERS = ("diffusion_models", "checkpoints")
# The class in comfy.supported_models that a file's name suggests. The first match counts.
FILE_NAMES = {
    r"wan.*vace|vace.*wan": "WAN21_Vace",
    r"wan.*animate": "WAN22_Animate",
    r"scail.?2": "WAN21_SCAIL2",
    r"scail": "WAN21_SCAIL",
    r"s2v": "WAN22_S2V",
    r"humo": "WAN21_HuMo",
    r"wan.*[^.\d]5b": "WAN22_T2V",
    r"wan": "WAN21_T2V",
    r"hunyuan.?video.?1\.?5": "HunyuanVideo15",
    r"hunyuan": "HunyuanVideo",
    r"ltx-?2(?!b)": "LTXAV",
    r"ltx": "LTXV",
    r"mochi": "GenmoMochi",
    r"kandinsky": "Kandinsky5",
    r"minimax|(?<![a-z0-9])(fast)?h3(?![a-z0-9])": "MiniMaxH3",
    r"cogvideo": "CogVideoX_T2V",
    r"cosmos.*predict.?2": "CosmosI2VPredict2",
    r"cosmos": "CosmosT2V",
    r"seedvr": "SeedVR2",
    r"(?<![a-z])svd(?![a-z])": "SVD_img2vid",
}
TIME_PATCHES = r"1[._]5"  # in the name of a CogVideoX file
CONTEXT_WINDOWS = (
    *("ContextWindowsManual", "WanContextWindowsManual"),
    *("LTXVContextWindows", "MiniMaxH3ContextWindows"),
)
# Nodes that leave a latent's length as it is.
LATENT_NODES = ("LTXVConcatAVLatent", "LTXVSeparateAVLatent", "LTXVCropGuides")
FIRST_FRAME_NODES = {"LTXVImgToVideoInplace"}
UPSCALERS = ("LTXVLatentUpsampler", "MiniMaxH3LatentUpscaleWithModel")
PROMPT_NODES = ("LTXVConditioning",)
SCHEDULE_NODES = ("LTXVScheduler",)
PIXELS_PER_LATENT = {"EmptyLTXVLatentVideo": 32}  # the latents whose size a scheduler reads
# Nodes that put out a prompt and a latent, and how the names of their picture inputs begin.
PICTURES_IN_THE_PROMPT = {
    "MiniMaxH3ImageToVideo": ("first_frame", "last_frame"),
    "MiniMaxH3ReferenceToVideo": ("ref_images", "ref_video", "ref_audio"),
}
