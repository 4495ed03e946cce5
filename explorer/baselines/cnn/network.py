"""The network, and the self-contained model that is saved."""

from functools import partial
from typing import Any

from explorer.baselines.cnn.backend import keras
from explorer.baselines.cnn.settings import Settings

layers = keras.layers


def build_network(settings: Settings, class_count: int, precision: str = "float32") -> Any:
    """Build the network from 0-255 pixels at the training size to class probabilities."""
    keras.utils.set_random_seed(settings.seed)
    policy = {"dtype": precision}
    convolution_options = {"padding": "same", "use_bias": False, **policy}

    def apply_norm_and_relu(values: Any) -> Any:
        norm = layers.BatchNormalization(momentum=settings.norm_momentum, **policy)
        return layers.ReLU(**policy)(norm(values))

    image = keras.Input((settings.image_size, settings.image_size, 3))
    x = layers.Rescaling(1 / 255)(image)
    for filters in settings.filters:
        x = layers.Conv2D(filters, settings.kernel_size, **convolution_options)(x)
        # Pooling first leaves a quarter of the values to normalise.
        x = apply_norm_and_relu(layers.MaxPooling2D(**policy)(x))
    # The mean describes a texture; the maximum detects a single road or river.
    pools = layers.GlobalAveragePooling2D(**policy), layers.GlobalMaxPooling2D(**policy)
    x = layers.Concatenate(**policy)([pool(x) for pool in pools])
    x = layers.Dropout(settings.feature_dropout, **policy)(x)
    x = apply_norm_and_relu(layers.Dense(settings.dense_units, use_bias=False, **policy)(x))
    x = layers.Dropout(settings.dense_dropout, **policy)(x)
    return keras.Model(image, layers.Dense(class_count, activation="softmax")(x), name="network")


def compile_network(network: Any, settings: Settings, steps_per_epoch: int) -> None:
    """Compile with Adam and cross-entropy, under linear warm-up and cosine decay to 0."""
    total_steps = settings.epochs * steps_per_epoch
    warmup_steps = int(settings.warmup_share * total_steps)
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0,
        total_steps - warmup_steps,
        warmup_target=settings.learning_rate,
        warmup_steps=warmup_steps,
    )
    optimizer = keras.optimizers.Adam(schedule, weight_decay=settings.weight_decay)
    optimizer.exclude_from_weight_decay(var_names=["beta", "gamma", "bias"])
    optimizer.build(network.trainable_variables)
    network.compile(
        optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], jit_compile=False
    )


def build_embedding_model(network: Any) -> Any:
    """Return the model from pixels at the training size to the input of the output layer."""
    return keras.Model(network.input, network.layers[-1].input)


def build_inference_model(network: Any, settings: Settings) -> Any:
    """Wrap `network` in resizing and averaging, using only layers that safe mode can load."""
    image = keras.Input((None, None, 3), name="rgb_0_to_255")
    resized = layers.Resizing(settings.image_size, settings.image_size, antialias=True)(image)
    # Without this, some releases of Keras propagate Resizing's default, training=True.
    infer = partial(network, training=False)
    if not settings.average_symmetries:
        return keras.Model(image, infer(resized), name="cnn")
    views = [resized, layers.Permute((2, 1, 3))(resized)]
    for axis in (1, 2):
        views += [keras.ops.flip(view, axis) for view in views]
    return keras.Model(image, layers.Average()([infer(view) for view in views]), name="cnn")
