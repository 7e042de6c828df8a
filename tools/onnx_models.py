"""usage: onnx_models.py FOLDER

Puts four real models there: MiniLM as its ONNX file is published, and three that PyTorch exports.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download


class Scores(torch.nn.Module):
    def __init__(self, classifier: torch.nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: torch.Tensor) -> Any:
        return self.classifier(images).logits


def mobilenet() -> Any:
    """Random weights, with statistics that keep the activations from dying out."""
    config = transformers.MobileNetV2Config()
    config.num_labels = 1000
    model = transformers.MobileNetV2ForImageClassification(config)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 224, 224))
    return model


def export(model: Any, path: Path) -> None:
    torch.onnx.export(
        Scores(model).eval(),
        (torch.randn(2, 3, 224, 224),),
        path,
        input_names=["images"],
        output_names=["scores"],
        dynamic_shapes=({0: "batch"},),
        external_data=path.stem == "vit",
        verbose=False,
    )


def main(folder: Path) -> None:
    torch.manual_seed(0)
    minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(minilm, folder / "minilm.onnx")
    pretrained = transformers.AutoModelForImageClassification.from_pretrained
    export(pretrained("microsoft/resnet-50"), folder / "resnet50.onnx")
    export(pretrained("google/vit-base-patch16-224"), folder / "vit.onnx")
    export(mobilenet(), folder / "mobilenet_v2.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
