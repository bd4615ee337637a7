function plate = heatEquation(job, index, count, plate, steps)
    % HEATEQUATION One of COUNT processes' part in letting heat spread over an insulated plate.
    %   Each process works on a strip of the columns of PLATE, on a GPU if it has one, and swaps
    %   edges with its neighbours at every step. Process 1 returns the plate after STEPS steps,
    %   and the others return []. Only its PLATE is used. JOB is a name that they share.
    %
    %   Example, in a pool:
    %     spmd
    %         plate = heatEquation('heat', spmdIndex, spmdSize, peaks(2000), 500);
    %     end
    %     imagesc(plate{1});
    %
    %   Example, in a shell whose MATLABPATH has the package and this folder:
    %     for k in 2 3 4; do matlab -batch "heatEquation('heat$$', $k, 4, [], 500);" & done
    %     matlab -batch "plate = heatEquation('heat$$', 1, 4, peaks(2000), 500); save heat plate"
    %
    %   See also conjugateGradients, gpuferry.Group.

    % The group ends with this function, also after an error or Ctrl-C.
    g = gpuferry.Group(job, index, count, 'Timeout', 600);
    strips = {};
    if index == 1
        assert(size(plate, 2) >= count, 'The plate needs a column for each process.');
        strips = mat2cell(plate, size(plate, 1), diff(floor((0:count) * size(plate, 2) / count)));
    end
    strip = toGpuIfAny(scatter(g, strips));
    [height, width] = deal(size(strip, 1), size(strip, 2));
    [left, right] = deal(intersect(index - 1, 1:count), intersect(index + 1, 1:count));

    for k = 1:steps
        before = exchange(g, strip(:, width), right, left);
        after = exchange(g, strip(:, 1), left, right);

        % No heat crosses the plate's own edges.
        if isempty(left)
            before = strip(:, 1);
        end
        if isempty(right)
            after = strip(:, width);
        end
        wide = [before, strip, after];
        around = wide(:, 1:width) + wide(:, 3:width + 2) + ...
            strip([1, 1:height - 1], :) + strip([2:height, height], :);
        strip = strip + 0.2 * (around - 4 * strip);
    end
    plate = gather(g, strip, 1, 2, 'Location', 'host');
end
