function frameStage(space, stage)
    % FRAMESTAGE The work of one of framePipeline's processes: 'acquire', 'linearize' or 'sharpen'.
    %   It puts frames in the queue of its own name, and closes that after the last.
    %
    %   See also framePipeline.

    try
        switch stage
            case 'acquire'
                acquire(space);
            case 'linearize'
                filterFrames(space, 'acquire', stage, @(frame) -log(frame.pixels) / frame.gain);
            case 'sharpen'
                filterFrames(space, 'linearize', stage, @(frame) ramLak(frame.pixels));
        end
        gpuferry.closeQueue(stage, 'Space', space);
    catch failure
        if ~strcmp(failure.identifier, 'gpuferry:keeperLost') % which means that the run is over
            rethrow(failure);
        end
    end
end

function acquire(space)
    % A detector sees the share of each ray that gets through.
    scan = gpuferry.importArray('scan', 'Space', space);
    [rows, columns] = size(scan.original);
    radius = ceil(hypot(rows, columns) / 2) + 1;
    [along, across] = meshgrid(-radius:radius);
    padded = zeros(rows + 2, columns + 2);
    padded(2:end - 1, 2:end - 1) = scan.original;
    gain = 1 / (1 + radius * max(abs(padded(:))));
    for theta = scan.angles
        rays = interp2(padded, across * cos(theta) - along * sin(theta) + (columns + 3) / 2, ...
                       across * sin(theta) + along * cos(theta) + (rows + 3) / 2, 'linear', 0);
        pixels = toGpuIfAny(exp(-gain * sum(rays, 2)));
        frame = struct('angle', theta, 'gain', gain, 'pixels', pixels);
        gpuferry.put('acquire', frame, 'Space', space);
    end
end

function filterFrames(space, input, output, filter)
    while true
        [frame, ok] = gpuferry.take(input, 'Location', 'host', 'Space', space);
        if ~ok
            return
        end
        frame.pixels = toGpuIfAny(filter(frame));
        gpuferry.put(output, frame, 'Space', space);
    end
end

function pixels = ramLak(pixels)
    distance = (1 - numel(pixels):numel(pixels) - 1)';
    ramp = -mod(distance, 2) ./ (pi * distance).^2;
    ramp(distance == 0) = 1 / 4;
    pixels = conv(pixels, ramp, 'same');
end
